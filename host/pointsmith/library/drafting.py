"""Drafts a job or a schema from files of messages."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointsmith.authoring.drafts import draft_source
from pointsmith.authoring.reading import framing_of, read_messages
from pointsmith.authoring.scaffold import source_folders, write_source
from pointsmith.authoring.schemas import generate_schema, schema_text
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.report import Summary
from pointsmith.jobs.paths import literal_pattern
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter
from pointsmith.library.trials import review

_PROBLEMS_TOLD = 10


@dataclass(frozen=True)
class NewJob:
    """What `new_job` wrote. `summary` counts what its sample gives."""

    folder: Path
    samples: Path
    files: list[Path]
    summary: Summary


@own_errors
def new_job(
    name: str,
    file: str | Path,
    *,
    each: str | None = None,
    whole: bool = False,
    encoding: str | None = None,
    reporter: Reporter | None = None,
) -> NewJob:
    """Writes user_scripts/NAME/ and samples/NAME/ from a file of messages. Its guesses go to the reporter as advice."""
    reporter, file = reporter or Reporter(), Path(file)
    if whole and each is not None:
        raise JobError("--whole and --each contradict each other. Give one.")
    if not file.is_file():
        raise JobError(f"{file} is not a regular file, and the job has to read it again. Save the messages in one.")
    folder, samples = source_folders(Path(), name)
    draft = draft_source(file, framing_of(each=each, encoding=encoding), split=not whole)
    path = os.path.abspath(file)
    path = os.path.relpath(path, folder) if Path(path).is_relative_to(Path.cwd()) else path
    files, result = write_source(
        Path(),
        name,
        parser=draft.process.parser,
        schema=draft.process.schema,
        sample=draft.sample,
        sample_name=draft.sample_name,
        source={"path": literal_pattern(path), **draft.framing.model_dump(mode="json", exclude_defaults=True)},
    )
    for note in draft.notes:
        reporter.advice(note)
    summary, warnings = review(result.outcomes, reporter)
    for warning in warnings:
        reporter.advice(warning)
    return NewJob(folder, samples, files, summary)


@dataclass
class InferredSchema:
    """A JSON Schema's text, how many messages it was made from, and how many could not be read."""

    text: str = ""
    messages: int = 0
    left_out: int = 0


@own_errors
def infer_schema(
    files: Sequence[str | Path],
    *,
    strict: bool = False,
    require: Sequence[str] = (),
    each: str | None = None,
    encoding: str | None = None,
    reporter: Reporter | None = None,
) -> InferredSchema:
    """One JSON Schema that all the messages in these files pass."""
    framing, schema = framing_of(each=each, encoding=encoding), InferredSchema()

    def messages() -> Iterator[Any]:
        for message in (message for file in files for message in read_messages(Path(file), framing)):
            if message.problem:
                schema.left_out += 1
                if reporter and schema.left_out <= _PROBLEMS_TOLD:
                    reporter.advice(f"Left out {message.problem}")
            else:
                schema.messages += 1
                yield message.data
        if not schema.messages:
            raise PointsmithError(f"There is no message to make a schema from in {', '.join(map(str, files))}.")

    schema.text = schema_text(generate_schema(messages(), strict=strict, required=require))
    return schema
