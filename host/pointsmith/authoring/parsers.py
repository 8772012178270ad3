"""Drafts a parser from what was guessed about the messages."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pointsmith.authoring.guesses import Field, Guess, guess_fields
from pointsmith.errors import shorten

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_HAS_ZONE = re.compile(r".*\d:?\d\d(\.\d+)? ?(Z|GMT|UTC|[+-]\d\d(:?\d\d)?)", re.IGNORECASE)


def draft_parser(messages: Sequence[Any], guess: Guess | None = None) -> str:
    """A script that makes a point of every value in these decoded messages. Its comments say what was guessed."""
    guess = guess or guess_fields(messages)
    device_note, time_note = describe_guess(guess)[:2]
    helper, time = _time(guess.time) if guess.time else ("", "")
    lines = [
        f"from pointsmith.script import {helper and helper + ', '}app, input",
        "",
        f"# {device_note}",
        f"app.Entity = {_value(guess.device)}" if guess.device else '# app.Entity = input.Json["device"]',
        f"# {time_note}",
        f"app.Time = {time}" if time else '# app.Time = input.Json.GetDate("time")',
        "",
    ]
    if guess.quoted_numbers:
        lines += [f"# {describe_guess(guess)[2]}", "app.NumericStrings = True", ""]
    lines.append("# Every value that is not under one of these JSON Pointers becomes a point.")
    lines.append(f"app.ExcludePaths = [{', '.join(map(_literal, guess.required))}]")
    is_bare = any(not isinstance(message, dict | list) for message in messages)
    lines.append('app.ProcessJson(prefix="value")' if is_bare else "app.ProcessJson()")
    return "\n".join(lines) + "\n"


def describe_guess(guess: Guess) -> list[str]:
    """A line about the device, one about the time, and then any others."""
    device = "No device field was found, so the entity is the job's name."
    time = "No time field was found that most messages have in a known form, so the time is when the message arrives."
    if guess.device:
        device = f"Guessed: the device is {_shown(guess.device)}."
    if guess.time:
        field = guess.time
        time = f"Guessed: the time is {_shown(field)}"
        if field.time_of_day:
            field = field.time_of_day
            time += f", with {_shown(field)}"
        if field.reader in _UNITS:
            time += f", in {_UNITS[field.reader]} since 1970."
        else:
            time += "." if _HAS_ZONE.fullmatch(field.example) else ". It names no zone: set `timezone` in job.yaml."
    return [device, time, *["Guessed: text that looks like a number is one."] * guess.quoted_numbers]


def _shown(field: Field) -> str:
    example = _literal(shorten(field.example, 40)) if isinstance(field.example, str) else field.example
    return f"{_literal(field.pointer)[1:-1]}{' of the document' if field.in_envelope else ''}, such as {example}"


def _literal(text: str) -> str:
    """Python's spelling of the text, on one line."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def _value(field: Field, without_last: bool = False) -> str:
    keys = field.keys[:-1] if without_last else field.keys
    return f"input.{'Envelope' if field.in_envelope else 'Json'}" + "".join(f"[{_literal(key)}]" for key in keys)


def _time(field: Field) -> tuple[str, str]:
    """The helper to import, and the expression."""
    if field.time_of_day:
        return "DateFromIsoString", f'DateFromIsoString({_value(field)} + "T" + {_value(field.time_of_day)})'
    if field.reader == "iso" or (field.reader in ("s", "ms") and not isinstance(field.example, str)):
        return "", f"{_value(field, without_last=True)}.GetDate({_literal(field.keys[-1])})"
    helper = "DateFromEpoch" if field.reader in _UNITS else "ParseDate"
    return helper, f"{helper}({_value(field)}, {_literal(field.reader)})"
