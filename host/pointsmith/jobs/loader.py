"""Builds a job from its file. Whatever is wrong with it is a `JobError`, before anything is read."""

import glob
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pointsmith.api.decoder import Decoder
from pointsmith.api.settings import JobContext, Limits, Settings
from pointsmith.api.sink import Sink
from pointsmith.api.source import Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.unsaved import read_bytes, snapshot, unsaved
from pointsmith.jobs.job import Job, JobDescription, Processing
from pointsmith.jobs.model import JobSettings, Only, ProcessBlock, SinkBlock, SourceBlock, TransformBlock
from pointsmith.jobs.paths import find_samples, job_file, literal_pattern
from pointsmith.jobs.revisions import Revision
from pointsmith.jobs.routes import check_route, with_tables_of
from pointsmith.jobs.samples import SampleSource
from pointsmith.reading.schemas import Schema
from pointsmith.reading.settings_file import Document, Location
from pointsmith.registry.loading import registry
from pointsmith.tables.targets import check_targets, declare_columns
from pointsmith.worker.plan import Block

JobReference = str | os.PathLike[str] | Mapping[str, Any]
"""A job file, its folder, or a dict of its settings, whose paths start at the current folder."""
Header = TypeVar("Header", SourceBlock, ProcessBlock, TransformBlock, SinkBlock)

_PLAIN = ("json", "text")
_BLOCKS = ("source", "process", "transforms", "sinks")
# Files that are named on the command line are the user's own: they are read as they are, and never moved.
_NOT_FOR_INPUT = ("delete", "archive", "file_is_index", "item_list")


def load_job(job: JobReference, *, input_path: str | None = None, now: int | None = None) -> Job:
    """With `input_path`, those files take the place of the job's source."""
    document = _read(job)
    return _with_source_and_sinks(document, build_processing(document, now=now), input_path)


def describe_job(path: JobReference, *, now: int | None = None) -> JobDescription:
    """For a job that runs more than once in this process. It is built once here, to find its errors."""
    contents: dict[Path, bytes] = {}
    with snapshot(contents):
        document = _read(path)
        processing = build_processing(document, now=now)

    def build() -> Job:
        with snapshot(contents):
            return _with_source_and_sinks(document, processing.copy())

    job = build()
    files = tuple(dict.fromkeys([*job.files, *map(Path.absolute, contents)]))  # With the files of secrets.
    return JobDescription(name=job.name, settings=job.settings, listens=job.source.listens, files=files, build=build)


def _with_source_and_sinks(document: Document, processing: Processing, input_path: str | None = None) -> Job:
    source = _mapping(document, document.values.get("source"), ("source",))
    is_backfill = input_path is not None and source.get("type") != "file"
    if input_path is not None:
        if not is_backfill:
            source = {name: value for name, value in source.items() if name not in _NOT_FOR_INPUT}
        else:
            source = {"type": "file", "topic": processing.topic, **processing.framing.model_dump(exclude_unset=True)}
        source["path"] = _as_pattern(input_path)
    context = replace(processing.context, stateful=processing.keeps_state)
    built = _build(document, "sources", SourceBlock, source, ("source",), context)[1]
    sinks, only = _sinks(document, processing)
    files = [*processing.files, *(file for component in (built, *sinks.values()) for file in component.files)]
    fields: dict[str, Any] = vars(processing) | {"files": files}
    return Job(**fields, source=built, sinks=sinks, only=only, backfill_path=source["path"] if is_backfill else None)


def _as_pattern(path: str) -> str:
    """A path from the command line as the file source's `path`, which is a template of a glob."""
    if os.path.exists(path):
        return literal_pattern(os.path.abspath(path))
    if path != "-" and "://" not in path:
        path = os.path.join(glob.escape(os.getcwd()), path)
    return path.replace("${", "$${")


def load_processing(
    job: JobReference,
    *,
    schema: Path | None = None,
    init: Path | None = None,
    now: int | None = None,
) -> Processing:
    """`job` may be a bare script. The source and sinks are left alone, so their secrets need not be set."""
    if isinstance(job, str | os.PathLike) and Path(job).suffix == ".py":
        document = Document(Path(job), {"process": {"script": Path(job).name}})
    else:
        document = _read(job)
    for name, file in {"schema": schema, "init": init}.items():
        if file is not None:
            for at, block in _listed(document, "process"):
                if name == "schema" or block.get("type", "script") == "script":
                    _mapping(document, block, at)[name] = str(file.absolute())
    return build_processing(document, now=now)


def load_without_code(job: JobReference) -> Processing:
    return build_processing(without_code(_read(job)))


def without_code(document: Document) -> Document:
    """As much of a job as reads its messages, which loads even while a script or schema is broken."""
    values = document.values
    kept = {name: values[name] for name in ("name", "samples", "source", "limits", "history") if name in values}
    match values.get("process"):
        case {"decode": str(decode)} | [{"decode": str(decode)}, *_] if decode.partition("-")[0] in _PLAIN:
            pass
        case {"decode": _} | [{"decode": _}, *_]:
            decode = "bytes"  # It reads samples alike, and needs no settings.
        case _:
            decode = "json"
    return Document(document.path, kept | {"process": {"type": "skip", "decode": decode}})


def load_revision(revision: Revision, *, now: int | None) -> Processing:
    with unsaved(revision.files):
        return build_processing(revision.document, now=now)


def new_source(job: Processing) -> Source[Any]:
    """One that no run has used."""
    if isinstance(job, Job):
        return type(job.source)(job.source.settings, job.source.job)
    document = job.saved_as.document
    values = _mapping(document, document.values.get("source"), ("source",))
    source: Source[Any] = _build(document, "sources", SourceBlock, values, ("source",), job.context)[1]
    return source


def job_name(path: JobReference) -> str:
    """The name that the store knows a job by. It works even while the job's script is broken."""
    document = _read(path)
    return document.validate(JobSettings, {"name": document.values.get("name")}, ()).name or _folder(document).name


def job_name_or_folder(file: Path) -> str:
    """A job file that cannot even be read goes by its folder."""
    try:
        return job_name(file)
    except PointsmithError:
        return Path(os.path.abspath(file)).parent.name


def samples_folder(path: Path) -> Path:
    """Works even while the job's script is broken."""
    document = _read(path)
    settings = document.validate(JobSettings, {name: document.values.get(name) for name in ("name", "samples")}, ())
    return find_samples(_folder(document), settings.name or _folder(document).name, settings.samples)


def _read(job: JobReference) -> Document:
    if isinstance(job, Mapping):
        return Document(Path("<dict>"), plain_settings(job))
    return Document.read(job_file(Path(job)), what="job file")


def plain_settings(value: Any) -> Any:
    """A caller's settings, in the types that a job file gives."""
    if isinstance(value, Mapping):
        return {name: plain_settings(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_settings, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _folder(document: Document) -> Path:
    return Path(os.path.abspath(document.path)).parent


def build_processing(document: Document, *, now: int | None = None) -> Processing:
    own = {name: value for name, value in document.values.items() if name not in _BLOCKS}
    settings = document.validate(JobSettings, own, (), also=_BLOCKS)
    folder = _folder(document)
    context = JobContext(
        name=settings.name or folder.name,
        folder=folder,
        timezone=settings.timezone,
        limits=Limits(**dict(settings.limits)),
        params=settings.params,
        fixed_time=now,
        targets=settings.targets,
    )
    blocks: list[Block] = []
    for at, values in _listed(document, "process"):
        blocks.append(_sharing_decoder(_block(document, values, at, context, settings.lookups), blocks))
        if len({block.presence for block in blocks} - {None}) > 1:
            raise JobError(document.describe(at, "an earlier block announces the job under another name. Keep one."))
    try:
        only_tables = all(values.get("type") in ("tables", "skip") for _, values in _listed(document, "process"))
        check_targets(settings.targets, context.columns, complete=only_tables)
        declare_columns(settings.targets, context.columns)
    except ValueError as error:
        raise JobError(document.describe(("targets",), str(error))) from error

    transforms = [_transform(document, values, at, context) for at, values in _listed(document, "transforms", [])]
    parts = [*blocks, *(transform for _, transform in transforms)]
    files = list(dict.fromkeys(file for part in parts for file in part.files))
    shaping = [document.values.get(name) for name in ("process", "params", "lookups", "timezone", "valid_times")]
    shaping += [document.values["transforms"]] if transforms else []
    revision = hashlib.sha256(repr(shaping).encode())
    contents = {file: read_bytes(file) for file in files}
    for data in contents.values():
        revision.update(data)

    source = SampleSource(document)
    return Processing(
        path=document.path,
        settings=settings,
        context=context,
        blocks=blocks,
        transforms=transforms,
        framing=source.framing,
        topic=source.topic,
        sample_source=source,
        files=[folder / document.path.name, *files],
        revision=revision.hexdigest()[:16],
        saved_as=Revision(document, contents),
    )


def _block(
    document: Document, values: dict[str, Any], at: Location, context: JobContext, lookups: Mapping[str, Any]
) -> Block:
    if values.get("type", "script") == "script" and isinstance(own := values.get("lookups", {}), dict):
        values = values | {"lookups": {**lookups, **own}}
    # A decoder's settings go straight to its own model, so that their references are filled in only once.
    with_settings = values["decode"] if isinstance(values.get("decode"), dict) else None
    values = values | {"decode": None} if with_settings else values
    header, processor = _build(document, "processors", ProcessBlock, values, at, context)
    decode, decoder = _decoder(document, with_settings or header.decode or processor.decode, (*at, "decode"), context)
    with _blame(document, (*at, "schema")):
        schema = Schema.read(header.schema_file) if header.schema_file else None
    reads_json = decode.partition("-")[0] == "json"
    return Block(processor, header.topic, decode, decoder, reads_json, schema)


def _decoder(document: Document, decode: str | Mapping[str, Any], at: Location, context: JobContext) -> tuple[str, Any]:
    """Its name, and what a `Block` holds of it."""
    values = {"type": decode} if isinstance(decode, str) else dict(decode)
    if not isinstance(name := values.pop("type", None), str):
        raise JobError(document.describe(at, "the block needs the decoder's name, as in {type: avro}."))
    with _blame(document, at):
        found = registry().get("decoders", name)
    is_class = isinstance(found, type) and issubclass(found, Decoder)
    settings = document.validate(found.settings_model if is_class else Settings, values, at, also=["type"])
    with _blame(document, at):
        return name, found(settings, context) if is_class else registry().reference("decoders", name)


def _sharing_decoder(block: Block, earlier: list[Block]) -> Block:
    """A decoder with state must see the messages of all its blocks."""
    namesakes = {each.decoder_name: each.decoder for each in earlier if each.decode == block.decode}
    for name, decoder in namesakes.items():
        if getattr(decoder, "settings", None) == getattr(block.decoder, "settings", None):
            return replace(block, decoder=decoder, decoder_name=name)
    return replace(block, decoder_name=f"{block.decode}-{len(namesakes) + 1}" if namesakes else block.decode)


def _transform(document: Document, values: dict[str, Any], at: Location, context: JobContext) -> tuple[str, Any]:
    header, transform = _build(document, "transforms", TransformBlock, values, at, context)
    return header.type, transform


def _sinks(document: Document, processing: Processing) -> tuple[dict[str, Sink[Any]], dict[str, Only]]:
    sinks: dict[str, Sink[Any]] = {}
    only: dict[str, Only] = {}
    for at, values in _listed(document, "sinks", default=[{"type": "store"}]):
        header, sink = _build(document, "sinks", SinkBlock, values, at, processing.context)
        name = header.name or header.type
        if header.type == "store" and any(type(other) is type(sink) for other in sinks.values()):
            raise JobError(document.describe(at, "the store is listed twice. Remove one."))
        if header.name in sinks:
            raise JobError(document.describe(at, f"another sink is named {name!r}. Give each a name of its own."))
        name = f"{name}-{len(sinks) + 1}" if name in sinks else name
        sinks[name] = sink
        if header.only:
            only[name] = header.only
        with _blame(document, at):
            check_route(sink, header.only, [topic for block in processing.blocks for topic in block.processor.topics])
    return sinks, only


def _build(
    document: Document, kind: str, model: type[Header], values: Mapping[str, Any], at: Location, context: JobContext
) -> tuple[Header, Any]:
    """A block's common settings, and the component that takes the rest."""
    named = document.validate(model, {name: values[name] for name in ("type",) if name in values}, at)
    with _blame(document, (*at, "type")):
        component = registry().get(kind, named.type)
    common = [info.alias or name for name, info in model.model_fields.items()]
    if "only" in common and "only" in component.settings_model.model_fields:  # A plugin's own setting comes first.
        common.remove("only")
    header = document.validate(model, {name: values[name] for name in common if name in values}, at)
    if isinstance(header, SinkBlock) and header.only:
        with _blame(document, (*at, "only")):
            context = with_tables_of(header.only, context)
    rest = {name: value for name, value in values.items() if name not in common}
    settings = document.validate(component.settings_model, rest, at, also=common)
    if document.path.suffix == ".py":
        return header, component(settings, context)
    with _blame(document, at):
        return header, component(settings, context)


def _listed(document: Document, name: str, default: Any = None) -> list[tuple[Location, dict[str, Any]]]:
    """The blocks of a setting that holds one, or a list of them."""
    value = document.values.get(name, default)
    if not isinstance(value, list):
        return [((name,), _mapping(document, value, (name,)))]
    if not value and default is None:
        raise JobError(document.describe((name,), "the list is empty. Add a block."))
    return [((name, index), _mapping(document, block, (name, index))) for index, block in enumerate(value)]


def _mapping(document: Document, value: object, at: Location) -> dict[str, Any]:
    if not isinstance(value, dict):
        problem = "this block is required" if value is None else "should be a block of settings"
        example = {"source": "{type: file, path: inbox/*.jsonl}", "process": "{script: parser.py}"}
        raise JobError(document.describe(at, f"{problem}, such as {example.get(str(at[0]), '{type: store}')}."))
    return value


@contextmanager
def _blame(document: Document, at: Location) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        raise JobError(document.describe(at, str(error))) from error
