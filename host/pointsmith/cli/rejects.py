import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pointsmith.base.errors import JobError, encodable
from pointsmith.base.times import iso, to_datetime
from pointsmith.cli.options import DEFAULT_STORE, JobArgument, NowOption, StoreOption
from pointsmith.records.formats import QueryFormat, print_rows
from pointsmith.records.kinds import parse_values
from pointsmith.records.values import to_json

if TYPE_CHECKING:
    from pointsmith.journal.rejects import Rejected

rejects = typer.Typer(help="Show a job's rejects, and run them again after a fix.", no_args_is_help=True)

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="Ids from `rejects list`.")]
_SHOWN_BY_DEFAULT = 10


class ShowFormat(StrEnum):
    text = "text"
    jsonl = "jsonl"
    raw = "raw"


@rejects.command("list")
def list_(
    job: JobArgument,
    store: StoreOption = DEFAULT_STORE,
    format: Annotated[QueryFormat, typer.Option(help="How they are printed.")] = QueryFormat.table,
) -> None:
    """List the rejects, oldest first."""
    from pointsmith.cli.console import say
    from pointsmith.jobs.loader import job_name
    from pointsmith.store.database import Store, python_rows

    name = job_name(job)
    sql = "SELECT id, time, origin, stage, sink, reason FROM rejects WHERE job = ? ORDER BY id"
    table = Store(store).query_table(sql, [name])
    if len(table):
        print_rows(format, sys.stdout, table.column_names, python_rows(table))
    else:
        say(f"{name}: no rejects")


@rejects.command()
def show(
    job: JobArgument,
    ids: Ids = None,
    store: StoreOption = DEFAULT_STORE,
    format: Annotated[ShowFormat, typer.Option(help="raw prints only the messages' bytes.")] = ShowFormat.text,
    save_sample: Annotated[
        bool, typer.Option("--save-sample", help="Save each as a test case in the job's samples.")
    ] = False,
) -> None:
    """Show rejects in full, with their messages. Default: the latest ten."""
    from pointsmith.cli.console import harmless

    found = _fetch(job, store, ids or [])
    for reject in found:
        if format == ShowFormat.raw:
            sys.stdout.buffer.write(reject.raw + b"\n")
        elif format == ShowFormat.jsonl:
            typer.echo(encodable(to_json(_fields(reject))))
        else:
            texts = {name: one if type(one) is str else to_json(one) for name, one in _fields(reject).items() if one}
            lines = [f"{name + ':':10}{text}" for name, text in texts.items()]
            typer.echo(harmless("\n".join(lines)) + "\n")
    if save_sample and found:
        _save_samples(job, found)


def _save_samples(job: Path, found: "list[Rejected]") -> None:
    from pointsmith.base.errors import counted
    from pointsmith.cli.console import say
    from pointsmith.jobs.loader import load_processing
    from pointsmith.jobs.paths import shown
    from pointsmith.testing.meta import meta_of
    from pointsmith.testing.running import save_case

    loaded = load_processing(job)
    for reject in found:
        if not reject.raw:
            say(f"Reject {reject.id} is an empty message, which a sample cannot hold.")
            continue
        if any(file.read_bytes() == reject.raw for file in loaded.samples.glob(f"reject-{reject.id}[.-]*")):
            say(f"Reject {reject.id} is among the samples already.")
            continue
        result = save_case(loaded, f"reject-{reject.id}", reject.raw, meta_of(reject.as_batch()))
        now = "is rejected" if result.outcomes[0].rejects else f"gives {counted(len(result.actual), 'record')}"
        partly = " The source could not read it, so it may be only a part." if reject.stage == "read" else ""
        say(f"Saved {shown(result.case.sample)}. As the job is now, it {now}, and its test expects that.{partly}")
    say("After a fix, `pointsmith test --update` shows and keeps what they become.")


def _fetch(job: Path, store: Path, ids: list[int]) -> "list[Rejected]":
    from pointsmith.cli.console import say
    from pointsmith.jobs.loader import job_name
    from pointsmith.store import rejects as table
    from pointsmith.store.database import Store

    name = job_name(job)
    with Store(store).reading() as connection:
        known = [reject_id for reject_id, *_ in table.listing(connection, name)]
        if unknown := set(ids) - set(known):
            raise JobError(f"The job {name!r} has no reject {min(unknown)}. `rejects list` shows its rejects.")
        found = table.fetch(connection, name, ids or known[-_SHOWN_BY_DEFAULT:])
    if not ids and len(found) != max(len(known), 1):
        say(f"{name}: the latest {len(found)} of {len(known):,} rejects" if known else f"{name}: no rejects")
    return found


def _fields(reject: "Rejected") -> dict[str, Any]:
    return {
        "id": reject.id,
        "time": iso(to_datetime(reject.time)),
        **{name: getattr(reject, name) for name in ("origin", "stage", "sink", "reason")},
        **{name: reject.metadata[name] for name in ("topic", "key", "headers", "params")},
        "refused": [parse_values(each["record"]) for each in reject.refused["records"]] if reject.refused else [],
        "raw": reject.raw.decode(errors="backslashreplace"),
    }


@rejects.command()
def replay(job: JobArgument, ids: Ids = None, store: StoreOption = DEFAULT_STORE, now: NowOption = None) -> None:
    """Run rejects again, and remove those that now pass. Default: all."""
    from pointsmith.cli.console import ConsoleReporter, stop_on_signals, summarize
    from pointsmith.engine.replay import replay as replay_rejects
    from pointsmith.jobs.loader import describe_job
    from pointsmith.store.database import Store

    loaded = describe_job(job, now=now)
    with stop_on_signals() as stop, closing(ConsoleReporter(most_rejects=_SHOWN_BY_DEFAULT)) as reporter:
        summary = replay_rejects(loaded, Store(store), ids or [], reporter, stop)
    summarize(loaded.name, summary)
    raise typer.Exit(summary.exit_status)
