"""`new`: drafts and writes a job from a file, from what `mosquitto_sub -v` printed, or from a live source."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.authoring.drafts import SourceDraft, draft_source
from pointsmith.authoring.scaffold import write_job, write_source
from pointsmith.authoring.traffic.blocks import TrafficDraft, draft_traffic
from pointsmith.authoring.traffic.formats import has_own_format
from pointsmith.authoring.traffic.mosquitto_sub import filter_for, read_mosquitto_sub
from pointsmith.authoring.traffic.sampling import sample_source
from pointsmith.authoring.traffic.urls import SourceBlocks, source_blocks
from pointsmith.base.errors import JobError, PointsmithError, counted
from pointsmith.engine.report import Reporter
from pointsmith.engine.trial import trial
from pointsmith.jobs.loader import load_processing
from pointsmith.jobs.paths import literal_pattern
from pointsmith.reading.framing import Framing
from pointsmith.testing.running import CaseResult

Written = tuple[list[Path], list[CaseResult]]

_MOST_TRIED = 500


@dataclass(frozen=True)
class NewSource:
    name: str
    framing: Framing
    whole: bool
    settings: Mapping[str, str]
    """For a live source."""
    advise: Callable[[str], None]

    def from_file(self, file: Path) -> Written:
        if not (file.exists() or file == Path("-")):
            raise JobError(f"The file {file} does not exist. For a broker, write mqtt://HOST/FILTER or the like.")
        is_readable = file.is_file() or file.is_fifo() or file == Path("-")
        if is_readable and (messages := read_mosquitto_sub(file, self.framing.encoding)):
            self._refuse_cutting()
            blocks = source_blocks("mqtt://localhost", self.name, {"topic": filter_for(messages), **self.settings})
            self.advise(
                f"Guessed: mosquitto_sub -v printed this. The job listens to {blocks.for_job['host']}: see job.yaml."
            )
            return self._from_messages(messages, blocks)
        if not file.is_file():
            raise JobError(f"{file} is not a regular file, and the job has to read it again. Save the messages in one.")
        if self.settings:
            raise JobError("--set is for a live source, and this is a file.")
        path = os.path.abspath(file)
        if Path(path).is_relative_to(Path.cwd()):
            path = os.path.relpath(path, Path("user_scripts", self.name))
        if has_own_format(file):
            message = Batch(payloads=[file.read_bytes()], origin=file.name)
            source = {"type": "file", "path": literal_pattern(path)}
            return self._write_traffic(draft_traffic([message]), source)
        draft = draft_source(file, self.framing, split=not self.whole)
        return self._write(draft, source={"path": literal_pattern(path), **_own_settings(draft.framing)})

    def from_url(self, url: str, count: int | None, seconds: float, reporter: Reporter, stop: Event) -> Written:
        encoding = {"encoding": self.framing.encoding} if self.framing.encoding else {}
        blocks = source_blocks(url, self.name, {**encoding, **self.settings})
        if issubclass(blocks.source_class.settings_model, Framing):  # It brings documents, to be cut as files are.
            messages = sample_source(blocks.for_sampling | {"format": "whole"}, 1, seconds, reporter, stop)
            return self._from_document(messages, blocks)
        self._refuse_cutting()
        self.advise(f"Sampling for {'up to ' * bool(count)}{seconds:g} s. Ctrl-C drafts the job from what has come.")
        if not (messages := sample_source(blocks.for_sampling, count, seconds, reporter, stop)):
            raise PointsmithError("No message came, so nothing was written. Check the topic, or raise --seconds.")
        return self._from_messages(messages, blocks)

    def _from_document(self, messages: Sequence[Batch], blocks: SourceBlocks) -> Written:
        if not messages or messages[0].faults:
            raise PointsmithError(
                f"The response cannot be read: {messages[0].faults[0] if messages else 'it is empty'}."
            )
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "response.json")
            file.write_bytes(messages[0].payloads[0].decode().encode(self.framing.encoding or "utf-8"))
            try:
                draft = draft_source(file, self.framing, split=not self.whole)
            except PointsmithError as error:
                raise PointsmithError(str(error).replace(str(file), messages[0].origin)) from None
        source = blocks.for_job | _own_settings(draft.framing)
        written = self._write(draft, settings={"source": source, "schedule": "5m"})
        self._name_variables(blocks)
        return written

    def _from_messages(self, messages: Sequence[Batch], blocks: SourceBlocks) -> Written:
        draft = draft_traffic(messages)
        files, results = self._write_traffic(draft, blocks.for_job)
        tried = draft.plain[:: -(-len(draft.plain) // _MOST_TRIED) or 1]
        if rejects := [each for outcome in trial(load_processing(files[0]), tried) for each in outcome.rejects]:
            first = f"{rejects[0].origin}: {rejects[0].reason}"
            self.advise(f"The job rejects {len(rejects):,} of {counted(len(tried), 'message')} tried, such as {first}")
        self._name_variables(blocks)
        return files, results

    def _write_traffic(self, draft: TrafficDraft, source: Mapping[str, Any]) -> Written:
        process = draft.blocks[0] if len(draft.blocks) == 1 else draft.blocks
        written = write_job(Path(), self.name, {"source": source, "process": process}, draft.files, draft.samples)
        for note in draft.notes:
            self.advise(note)
        return written

    def _write(self, draft: SourceDraft, **parts: Any) -> Written:
        texts = {"parser": draft.process.parser, "schema": draft.process.schema}
        files, result = write_source(
            Path(), self.name, sample=draft.sample, sample_name=draft.sample_name, **texts, **parts
        )
        for note in draft.notes:
            self.advise(note)
        return files, [result]

    def _refuse_cutting(self) -> None:
        if self.whole or self.framing.each is not None:
            raise JobError("A broker's messages come whole, so leave out --each and --whole.")

    def _name_variables(self, blocks: SourceBlocks) -> None:
        for variable, what in blocks.variables.items():
            self.advise(f"The job holds no secret. Before it runs, set the environment variable {variable} to {what}.")


def _own_settings(framing: Framing) -> dict[str, Any]:
    return framing.model_dump(mode="json", exclude_defaults=True)
