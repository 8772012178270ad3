"""Drafts a job's script and schema from messages. `new` and the playground both start here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

from jsonpointer import resolve_pointer, set_pointer

from pointsmith.authoring.guesses import Keys, guess_each, guess_fields, leaves
from pointsmith.authoring.notes import describe_guess
from pointsmith.authoring.parsers import draft_parser
from pointsmith.authoring.reading import Decoded, read_messages
from pointsmith.authoring.schemas import generate_schema, schema_text
from pointsmith.authoring.senml import SENML_NOTE, SENML_PARSER, is_senml
from pointsmith.base.errors import PointsmithError, encodable
from pointsmith.reading.framing import Framing
from pointsmith.reading.framing.settings import steps
from pointsmith.testing.cases import Case, is_sample

_MOST_READ = 10_000
_MOST_COPIED = 50
"""A file with more messages gives a sample of a few, so that a person can still read its expectation."""
_FEWEST_CHOSEN, _MOST_CHOSEN = 5, 20


@dataclass(frozen=True)
class ProcessDraft:
    """What a job does with a message."""

    parser: str
    schema: str
    notes: list[str]
    """What was guessed, and how sure each guess is."""
    keep: list[str]
    """The JSON Pointers of what the parser needs from around the messages."""


def draft_process(messages: Sequence[Any], documents: Sequence[Any] = (), each: str | None = None) -> ProcessDraft:
    """From decoded messages, which may be the elements at `each` of some `documents`."""
    if is_senml(messages):
        return ProcessDraft(SENML_PARSER, schema_text(generate_schema(messages)), [SENML_NOTE], [])
    guess = guess_fields(messages, documents, None if each is None else steps(each))
    schema = schema_text(generate_schema(messages, required=guess.required))
    return ProcessDraft(encodable(draft_parser(guess)), schema, describe_guess(guess), guess.keep)


@dataclass(frozen=True)
class SourceDraft:
    """A job that reads one file, with its sample."""

    framing: Framing
    process: ProcessDraft
    sample_name: str
    sample: bytes
    notes: list[str]
    """What was guessed."""


def draft_source(file: Path, framing: Framing, *, split: bool = True) -> SourceDraft:
    """With `split`, a document that is mostly one array of objects is taken for a list of messages."""
    framing, documents, notes = _find_framing(file, framing, split)
    messages = _read(file, framing)
    good = [message for message in messages if not message.problem]
    if not good:
        raise PointsmithError(f"No message can be read. {messages[0].problem}" if messages else f"{file} is empty.")
    process = draft_process([message.data for message in good], documents, framing.each)
    if process.keep:
        framing = framing.model_copy(update={"keep": tuple(process.keep)})
    notes += process.notes
    if len(messages) == _MOST_READ:
        notes.append(f"The guesses and the schema are from the first {_MOST_READ:,} messages.")

    name = file.name if is_sample(Path(file.name)) else f"messages{file.suffix.lower()}"
    if len(messages) <= _MOST_COPIED:
        sample = file.read_bytes()
    else:
        chosen = _choose(good)
        is_lines = framing.format_of(file.name, reads_json=True) == "lines"
        name = Case(Path(name)).name + (".jsonl" if is_lines else ".json")
        sample = _join(chosen, framing, documents, is_lines)
        notes.append(f"The sample has {len(chosen)} of the messages: the first few, and some with other fields.")
    return SourceDraft(framing, process, name, sample, notes)


def _read(file: Path, framing: Framing) -> list[Decoded]:
    return list(islice(read_messages(file, framing), _MOST_READ))


def _find_framing(file: Path, framing: Framing, split: bool) -> tuple[Framing, list[Any], list[str]]:
    """The framing, the documents that it splits if it does, and what was guessed."""
    notes = []
    whole = framing.model_copy(update={"each": None})
    read = _read(file, whole)
    documents = [message.data for message in read if not message.problem]
    if len(documents) < len(read):
        # A bad line ends a sequence of documents. Of lines, it costs only itself.
        lines = _read(file, whole.model_copy(update={"format": "lines"}))
        objects = [line.data for line in lines if isinstance(line.data, dict)]
        if len(objects) > max(len(documents), len(lines) * 0.6):
            framing, documents = framing.model_copy(update={"format": "lines"}), objects
            notes.append(f"Guessed: the file has a message a line. Sure: {len(objects):,} lines are JSON objects.")
        elif not any(
            isinstance(document, dict) for document in documents
        ):  # A JSON document may be saved under a name that promises lines.
            values = _read(file, whole.model_copy(update={"format": "document"}))
            if not any(value.problem for value in values):
                framing, documents = framing.model_copy(update={"format": "document"}), [each.data for each in values]
    if split and framing.each is None and not is_senml(documents):
        each = guess_each(documents)
        if not documents and read and read[0].payload.startswith(b"[") and "message_size" in read[0].problem:
            each = ""
        if each is not None:
            framing = framing.model_copy(update={"each": each})
            reason = (
                "Likely: what is around it is left out, and does not look like readings"
                if each
                else "Sure: the file holds nothing else"
            )
            notes.append(
                f"Guessed: each element of {each or 'the array'} is a message. {reason}. --whole leaves it as one."
            )
    return framing, documents if framing.each else [], notes


def _choose(messages: list[Decoded]) -> list[Decoded]:
    chosen: list[Decoded] = []
    seen: set[Keys] = set()
    for message in messages:
        fields = {keys for keys, _ in leaves(message.data)}
        if len(chosen) < _FEWEST_CHOSEN or (len(chosen) < _MOST_CHOSEN and not fields <= seen):
            chosen.append(message)
            seen |= fields
    return chosen


def _join(messages: list[Decoded], framing: Framing, documents: list[Any], is_lines: bool) -> bytes:
    """A file that this framing cuts into these messages."""
    if framing.each is None:
        text = "".join(message.payload.decode().strip() + "\n" for message in messages)
    else:
        elements: Any = [message.data for message in messages]
        document = reduce(lambda inner, key: {key: inner}, reversed(steps(framing.each)), elements)
        for pointer in framing.keep:
            reduce(lambda holder, key: holder.setdefault(key, {}), steps(pointer)[:-1], document)
            set_pointer(document, pointer, resolve_pointer(documents[0], pointer, None))
        text = json.dumps(document, ensure_ascii=False, indent=None if is_lines else 2) + "\n"
    return text.encode(framing.encoding or "utf-8", errors="backslashreplace")
