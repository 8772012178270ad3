"""Runs a case in a worker of its own, and writes what it gave as its expectation."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.yaml_text import to_yaml
from pointsmith.engine.tasks import Outcome
from pointsmith.engine.trial import Started, trial
from pointsmith.jobs.fetched import fetched_text, read_fetched
from pointsmith.jobs.job import Processing
from pointsmith.journal.memory import FETCHED
from pointsmith.testing.cases import CLOCK, Case
from pointsmith.testing.diff import Difference, compare, stated_rejects
from pointsmith.testing.expectations import Line, expected_text, lines_of, read_expected
from pointsmith.testing.meta import meta_of

_MOST_SHOWN = 20


@dataclass(frozen=True)
class CaseResult:
    case: Case
    outcomes: list[Outcome]
    actual: list[Line]
    expected: list[Line] | None
    """None if there is no expectation, or it cannot be read."""
    problem: str
    """Which of those two it is."""
    differences: list[Difference]

    @property
    def passed(self) -> bool:
        return self.expected is not None and not self.differences

    @property
    def updated(self) -> bytes:
        """The expectation that it would pass. A reject that was stated loosely, and still holds, stays as it was."""
        return expected_text(stated_rejects(self.expected or [], self.actual, as_actual=False))

    @property
    def fetched(self) -> dict[Path, bytes]:
        """The file that lets the case run with no server at hand, if its decoder fetched anything."""
        texts = {key: text or "" for each in self.outcomes for key, text in each.state.get(FETCHED, {}).items()}
        return {self.case.fetched: fetched_text(texts)} if texts else {}

    def diff(self, most: int = _MOST_SHOWN) -> str:
        """A count of the differences, and the first of them, a line each."""
        counts = Counter(each.change for each in self.differences)
        marks = {"changed": "~", "missing": "-", "unexpected": "+"}
        summary = ", ".join(f"{counts[change]:,} {change} ({mark})" for change, mark in marks.items() if counts[change])
        lines = [summary or "no records", *(f"  {each}" for each in self.differences[:most])]
        return "\n".join(lines + [f"  and {len(self.differences) - most:,} more"] * (len(self.differences) > most))


def run_case(job: Processing, case: Case, *, started: Started | None = None) -> CaseResult:
    """From empty state, with the clock fixed. A sample or settings that cannot be read raise `PointsmithError`."""
    meta = case.read_meta()
    clock = CLOCK if meta.micros is None else meta.micros
    batches = case.batches(job, {"origin": case.sample.name})
    job = replace(job, sample_fetched=read_fetched([case.fetched]))
    outcomes = list(trial(job.at(clock), batches, started=started, until=meta.until_micros))
    total = sum(outcome.task.messages for outcome in outcomes)
    if not total:
        raise PointsmithError(f"{case.sample.name} has no messages, so it tests nothing. Add one, or remove the file.")
    if beyond := [number for number in meta.messages if not 1 <= number <= total]:
        raise JobError(f"{case.meta} names message {beyond[0]}, and the sample has messages 1 to {total}.")
    actual = [line for outcome in outcomes for line in lines_of(outcome)]
    expected, problem = None, f"There is no {case.expected.name}. `pointsmith test --update` writes it."
    try:
        if case.expected.exists():
            expected, problem = read_expected(case.expected), ""
    except JobError as error:
        problem = str(error)
    return CaseResult(case, outcomes, actual, expected, problem, compare(expected or [], actual))


def update_case(result: CaseResult) -> bool:
    """Makes what the case gave its expectation, and returns whether that is a change."""
    for path, content in result.fetched.items():
        path.write_bytes(content)
    if not result.passed:
        result.case.expected.write_bytes(result.updated)
    return not result.passed


def draft_case(
    job: Processing, name: str, payload: bytes, meta: Mapping[str, Any] | None = None
) -> tuple[dict[Path, bytes], CaseResult]:
    """The files of a new case: one message, byte for byte, and what the job makes of it now. Nothing is written.

    A name that is taken gets a number. `meta` has the settings of a NAME.meta.yaml, such as `topic`. With a `format`
    there, the payload may hold several messages.
    """
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise JobError(f"{name!r} cannot be a sample's name: use letters, digits, _ and -.")
    if not payload:
        raise JobError("The message is empty, and a sample cannot be.")
    meta = {"format": "whole", **(meta or {})}
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    free = next(each for each in names if not any(job.samples.glob(f"{each}.*")))
    extension = "jsonl" if meta["format"] == "lines" else "json"
    topic = meta.get("topic", job.topic)
    reads_json = next((block.reads_json for block in job.blocks if block.takes(topic)), job.reads_json)
    case = Case(job.samples / f"{free}.{extension if reads_json else 'base64' if meta.get('base64') else 'raw'}")
    files = {case.sample: payload, case.meta: to_yaml(meta).encode()}
    with TemporaryDirectory() as scratch:
        for path, content in files.items():
            Path(scratch, path.name).write_bytes(content)
        result = replace(run_case(job, Case(Path(scratch, case.sample.name))), case=case)
    return files | {case.expected: result.updated} | result.fetched, result


def save_case(job: Processing, name: str, payload: bytes, meta: Mapping[str, Any] | None = None) -> CaseResult:
    """Writes what `draft_case` gives."""
    files, result = draft_case(job, name, payload, meta)
    write_case(files)
    return result


def write_case(files: Mapping[Path, bytes]) -> None:
    """Nothing is overwritten."""
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)


def sample_of(messages: Sequence[Batch]) -> tuple[bytes, dict[str, Any]]:
    """For `draft_case`: the payload and the settings of a case in which these messages, a batch each, arrive in turn.

    Several go on a line each. If one cannot, because its line breaks matter, the last message stands alone.
    """
    are_text = all(is_text(message.payloads[0]) for message in messages)
    lines = [(_on_one_line if are_text else b64encode)(message.payloads[0]) for message in messages]
    if len(messages) == 1 or not all(lines):
        return messages[-1].payloads[0], meta_of(messages[-1])
    metas = list(map(meta_of, messages))
    shared = {name: value for name, value in metas[-1].items() if all(name in meta for meta in metas)}
    own = ({name: value for name, value in meta.items() if shared.get(name) != value} for meta in metas)
    settings = {"format": "lines", **shared, "messages": {number: each for number, each in enumerate(own, 1) if each}}
    return b"".join(line + b"\n" for line in lines), settings if are_text else {"base64": True} | settings


def is_text(payload: bytes) -> bool:
    try:
        return not re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", payload.decode())
    except UnicodeDecodeError:
        return False


def _on_one_line(payload: bytes) -> bytes:
    """Empty if it cannot be."""
    if len(lines := payload.strip().splitlines()) <= 1:
        return payload.strip()
    try:
        json.loads(payload)  # Its line breaks are then all between values.
    except (ValueError, RecursionError):
        return b""
    return b" ".join(line.strip() for line in lines)
