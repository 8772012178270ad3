"""Builds a job from unsaved texts, and runs it on messages and test cases in the sandbox."""

import time
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, cast

from pointsmith.api.message import Batch
from pointsmith.api.setting_types import parse_duration
from pointsmith.authoring.advice import Adviser, Remark, why_no_records
from pointsmith.authoring.drafts import draft_process
from pointsmith.authoring.scaffold import source_files, source_folders
from pointsmith.base.errors import JobError
from pointsmith.base.times import LATEST, iso, read_iso, to_datetime, to_micros
from pointsmith.base.unsaved import unsaved
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome
from pointsmith.engine.trial import start_up, trial
from pointsmith.jobs.loader import build_processing, without_code
from pointsmith.library.errors import own_errors
from pointsmith.reading.settings_file import Document
from pointsmith.testing.cases import CLOCK, Case, list_cases
from pointsmith.testing.meta import meta_of
from pointsmith.testing.running import CaseResult, draft_case, is_text, run_case


class Stopper:
    """Ends trials from another thread, even in an endless loop: pass it to them, and call `stop()`."""

    def __init__(self) -> None:
        self.stopped = False
        self._supervisor: Supervisor | None = None

    def stop(self) -> None:
        self.stopped = True
        if self._supervisor:
            self._supervisor.kill()

    def _watch(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        if self.stopped:
            supervisor.kill()


class EditedJob:
    """A job whose unsaved `texts`, by path, stand in for its files. A wrong one raises `JobError`.

    It only turns messages into records: no source, sink or store is opened. With `samples_only`, its scripts and
    schemas are left out, so that its samples can be read while one of those is broken.
    """

    @own_errors
    def __init__(self, job_file: Path, texts: Mapping[Path, str], *, samples_only: bool = False) -> None:
        with unsaved(texts):
            document = Document.read(job_file, texts.get(job_file))
            self._job = job = build_processing(without_code(document) if samples_only else document)
        self.framing = job.framing
        """How its source cuts a file into messages."""
        self.topic = job.topic
        """The topic of a message that names none."""
        self.reads_json, self.stateful = job.reads_json, job.keeps_state
        self.acts_on_time = job.acts_on_time
        """Whether it has timers or transforms."""
        self.samples = job.samples
        """The folder of its test cases."""
        self.files = [path for block in job.blocks for path in block.processor.files if path.suffix == ".py"]
        """Its scripts and schemas, with their helpers and what they refer to."""
        self.files += [path for block in job.blocks if block.schema for path in block.schema.files]
        self.contents = job.saved_as.files
        """By path, every file that it was built from but the job file, such as its lookup tables too."""

    @own_errors
    def try_messages(
        self,
        messages: Sequence[Batch],
        on_outcome: Callable[[Outcome], None],
        stopper: Stopper | None = None,
        until: str = "",
    ) -> list[str]:
        """Runs batches of one message each, from empty state. With none, it runs only the start-up code.

        Returns why messages gave nothing, and what is probably a mistake. It ends at a message that runs out of time,
        since the others would take as long. The clock then runs on `until` a time, or for a length of time.
        """
        if not messages:
            start_up(self._job)
            return []
        stopper, adviser, remarks, since = stopper or Stopper(), Adviser(), [], time.monotonic()
        for outcome in trial(self._job, messages, started=stopper._watch, until=_read_until(until)):
            on_outcome(outcome)
            remarks += [f"Message {each.message + 1} gave no record: {each.text}." for each in why_no_records(outcome)]
            remarks += map(_sentence, adviser.warnings(outcome))
            if stopper.stopped or (outcome.rejects and time.monotonic() - since > self._job.context.limits.seconds):
                break
            since = time.monotonic()
        return list(dict.fromkeys([*remarks, *map(_sentence, adviser.closing_warnings())]))

    @own_errors
    def cases(self) -> list[Case]:
        """Its test cases. Each has the paths `sample` and `expected`."""
        return list_cases(self.samples)

    @own_errors
    def read_case(self, case: Case, most: int) -> list[Batch]:
        """A case's first `most` messages, a batch each."""
        messages = (batch.slice(index, index + 1) for batch in case.batches(self._job) for index in range(len(batch)))
        return list(islice(messages, most))

    @own_errors
    def until_of(self, case: Case) -> str:
        """The time that its clock runs on to, or empty text."""
        until = case.read_meta().until_micros
        return "" if until is None else iso(to_datetime(until))

    @own_errors
    def run_case(self, case: Case, stopper: Stopper | None = None) -> CaseResult:
        """As `pointsmith test` does. The result has `passed`, `differences`, and the `updated` expectation."""
        return run_case(self._job, case, started=stopper._watch if stopper else None)

    @own_errors
    def draft_case(self, name: str, messages: Sequence[Batch], until: str = "") -> dict[Path, bytes]:
        """The files of a new case of these messages, a batch each. A name that is taken gets a number."""
        payloads, arrivals = [batch.payloads[0] for batch in messages], list(map(self._arrival, messages))
        alike = arrivals and all(each == arrivals[0] for each in arrivals)
        meta: dict[str, Any] = arrivals[0] if alike else {"messages": dict(enumerate(arrivals, 1))}
        if isinstance(end := _read_until(until), timedelta):
            last = messages[-1].times[0] if messages[-1].times else CLOCK
            end = min(last + end // timedelta(microseconds=1), LATEST)
        if end is not None:
            meta["until"] = iso(to_datetime(end))
        if len(messages) > 1 and not all(map(is_text, payloads)):
            meta["base64"], payloads = True, list(map(b64encode, payloads))
        if len(messages) > 1:
            meta["format"] = "document" if any(b"\n" in payload for payload in payloads) else "lines"
            payloads.append(b"")
        return draft_case(self._job, name, b"\n".join(payloads), meta)[0]

    def _arrival(self, batch: Batch) -> dict[str, Any]:
        """A case is its messages' origin, and need not state a topic that the job gives them."""
        topic = {"topic": batch.topic} if batch.topic != self.topic else {}
        return topic | {name: value for name, value in meta_of(batch).items() if name not in ("origin", "topic")}


@own_errors
def draft_job(root: Path, name: str, source: Mapping[str, Any]) -> dict[Path, str]:
    """The texts of a new job in `root`/user_scripts/`name`, whose script stores every value. The name must be free."""
    folder = source_folders(root, name)[0]
    files = source_files(root, name, parser=draft_process([{}]).parser, sample=b"", source=source)
    return {path: content.decode() for path, content in files.items() if path.parent == folder}


def _read_until(text: str) -> int | timedelta | None:
    if not (text := text.strip()):
        return None
    with suppress(ValueError, OverflowError):
        return timedelta(seconds=cast(float, parse_duration(text)))
    with suppress(ValueError):
        return to_micros(read_iso(text))
    raise JobError(f"The clock cannot run until {text!r}. Write a length of time, such as 10m, or an ISO 8601 time.")


def _sentence(remark: Remark) -> str:
    return f"{remark.text[0].upper()}{remark.text[1:]}."
