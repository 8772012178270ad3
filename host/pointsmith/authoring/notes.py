"""Says what was guessed, and how sure each guess is."""

import json

from pointsmith.authoring.guesses import EACH, Guess, GuessedField, Keys, Layout, Rows, RowsKind, pointer_to
from pointsmith.authoring.guesses.times import UNITS, names_zone
from pointsmith.base.errors import shorten

_MOST_PASSED_OVER = 5


def describe_guess(guess: Guess) -> list[str]:
    """A line for each guess, and for each field that was tried and not taken."""
    return [*map(packed_note, guess.packed), *_describe(guess, ()), *[QUOTED_NOTE] * guess.quoted_numbers]


QUOTED_NOTE = "Guessed: text that looks like a number is one. Likely: the samples have no other numbers."


def packed_note(keys: Keys) -> str:
    return f"Guessed: {_place(keys) or 'the message'} is a text that holds JSON. Sure: it does in every sample."


def _describe(layout: Layout, path: Keys) -> list[str]:
    lines = [line for role in ("device", "time", "name", "tags") for line in notes_on(role, layout, path)]
    return lines + [line for rows in layout.rows for line in _describe(rows.layout, path_of(rows, path))]


def path_of(rows: Rows, holder: Keys) -> Keys:
    """Where the fields of a row are, from the message's root."""
    return (*holder, *rows.keys) if rows.kind is RowsKind.COLUMNS else (*holder, *rows.keys, EACH)


def notes_on(role: str, layout: Layout, path: Keys) -> list[str]:
    """`role` is device, time, name or tags."""
    if role == "tags":
        return [f"Guessed: a tag is {_shown(tag, path)}.{_verdict(tag)}" for tag in layout.tags]
    if role == "device" and isinstance(layout, Guess) and layout.from_topic.device:
        return [layout.from_topic.note]
    field: GuessedField | None = getattr(layout, role)
    lines = []
    if field and role == "time":
        lines.append(_time_note(field, path))
    elif field:
        what = "the device" if role == "device" else "the point's name"
        lines.append(f"Guessed: {what} is {_shown(field, path)}.{_verdict(field)}")
    elif isinstance(layout, Guess) and not layout.rows_have(role):
        if role == "device":
            lines.append("No device field was found, so the entity is the job's name.")
        elif role == "time":
            lines.append("No time field was found that fits the samples, so the time is when the message arrives.")
    passed_over = [each for each in layout.passed_over if each.role == role][:_MOST_PASSED_OVER]
    return lines + [
        f"Not taken for the {role}: {_place((*path, *each.keys))}, as {literal(each.reason)[1:-1]}."
        for each in passed_over
    ]


def _time_note(field: GuessedField, path: Keys) -> str:
    note = f"Guessed: the time is {_shown(field, path)}"
    if field.time_of_day:
        note += f", with {_shown(field.time_of_day, path)}"
    if field.reader in UNITS:
        note += f", in {UNITS[field.reader]} since 1970"
    return f"{note}.{_verdict(field)}" + ("" if names_zone(field) else " It names no zone: set `timezone` in job.yaml.")


def _verdict(field: GuessedField) -> str:
    return f" {field.certainty}: {literal(field.reason)[1:-1]}."


def _shown(field: GuessedField, path: Keys) -> str:
    example = literal(shorten(field.example, 40)) if isinstance(field.example, str) else field.example
    return f"{_place((*path, *field.keys))}{' of the document' if field.in_envelope else ''}, such as {example}"


def _place(keys: Keys) -> str:
    return literal(pointer_to(keys))[1:-1]


def literal(value: str | int) -> str:
    """Python's spelling of it, on one line, in double quotes where that is plain."""
    return json.dumps(value, ensure_ascii=False) if str(value).isprintable() else ascii(value)
