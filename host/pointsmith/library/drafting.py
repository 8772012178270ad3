"""Drafts a job or a schema from files of messages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from pointsmith.authoring.new_source import NewSource
from pointsmith.authoring.reading import framing_of, read_messages
from pointsmith.authoring.scaffold import source_folders
from pointsmith.authoring.schemas import generate_schema, schema_text
from pointsmith.authoring.traffic.urls import is_url
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.report import Summary
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter
from pointsmith.library.trials import review

_PROBLEMS_TOLD = 10
_SAMPLING_SECONDS = 30.0


@dataclass(frozen=True)
class NewJob:
    """What `new_job` wrote. `summary` counts what its samples give."""

    folder: Path
    samples: Path
    files: list[Path]
    summary: Summary


@own_errors
def new_job(
    name: str,
    source: str | Path,
    *,
    each: str | None = None,
    whole: bool = False,
    encoding: str | None = None,
    count: int | None = None,
    seconds: float | None = None,
    settings: Mapping[str, str] | None = None,
    reporter: Reporter | None = None,
    stop: Event | None = None,
) -> NewJob:
    """Writes user_scripts/NAME/ and samples/NAME/ from a file of messages, or from the URL of a live source.

    A broker is sampled for `seconds` (30), or until it has sent `count` messages or `stop` is set. `settings` are the
    source's, by paths such as `tls.ca_file`. The guesses go to the reporter as advice.
    """
    reporter = reporter or Reporter()
    if whole and each is not None:
        raise JobError("--whole and --each contradict each other. Give one.")
    if (count is not None and count < 1) or (seconds is not None and not seconds > 0):
        raise JobError("--count and --seconds should be more than 0.")
    folder, samples = source_folders(Path(), name)
    new = NewSource(name, framing_of(each=each, encoding=encoding), whole, settings or {}, reporter.advice)
    if isinstance(source, str) and is_url(source):
        files, results = new.from_url(source, count, seconds or _SAMPLING_SECONDS, reporter, stop or Event())
    elif count or seconds:
        raise JobError("--count and --seconds are for a URL, and this is a file.")
    else:
        files, results = new.from_file(Path(source))
    summary, warnings = review((outcome for result in results for outcome in result.outcomes), reporter)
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
