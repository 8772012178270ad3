import sys
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import typer

from pointsmith import library
from pointsmith.base.errors import JobError, counted, encodable
from pointsmith.base.terminal import harmless
from pointsmith.cli.options import JobArgument, NowOption, StoreOption
from pointsmith.records.formats import QueryFormat, print_rows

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
    store: StoreOption = None,
    format: Annotated[QueryFormat, typer.Option(help="How they are printed.")] = QueryFormat.table,
) -> None:
    """List the rejects, oldest first."""
    from pointsmith.cli.console import say

    table = library.list_rejects(job, store=store)
    if len(table):
        print_rows(format, sys.stdout, table.column_names, library.python_rows(table))
    else:
        say(f"{library.job_name(job)}: no rejects")


@rejects.command()
def show(
    job: JobArgument,
    ids: Ids = None,
    store: StoreOption = None,
    format: Annotated[ShowFormat, typer.Option(help="raw prints only the messages' bytes.")] = ShowFormat.text,
    save_sample: Annotated[
        bool, typer.Option("--save-sample", help="Save each as a test case in the job's samples.")
    ] = False,
) -> None:
    """Show rejects in full, with their messages. Default: the latest ten."""
    from pointsmith.cli.console import say
    from pointsmith.records.values import to_json

    found, total = library.read_rejects(job, ids or [], latest=_SHOWN_BY_DEFAULT, store=store)
    if not ids and len(found) != max(total, 1):
        say(f"{library.job_name(job)}: " + (f"the latest {len(found)} of {total:,} rejects" if total else "no rejects"))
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
        say("\n".join(library.save_rejects(job, found)))
        say("After a fix, `pointsmith test --update` shows and keeps what they become.")


def _fields(reject: "library.Rejected") -> dict[str, Any]:
    from pointsmith.base.times import iso, to_datetime
    from pointsmith.records.kinds import parse_values

    return {
        "id": reject.id,
        "time": iso(to_datetime(reject.time)),
        **{name: getattr(reject, name) for name in ("origin", "stage", "sink", "reason")},
        **{name: reject.metadata[name] for name in ("topic", "key", "headers", "params")},
        "refused": [parse_values(each["record"]) for each in reject.refused["records"]] if reject.refused else [],
        "raw": reject.raw.decode(errors="backslashreplace"),
    }


@rejects.command()
def replay(job: JobArgument, ids: Ids = None, store: StoreOption = None, now: NowOption = None) -> None:
    """Run rejects again, and remove those that now pass. Default: all."""
    from pointsmith.cli.console import ConsoleReporter, to_the_end

    start = partial(library.replay_rejects, job, ids or [], store=store, now=now)
    raise typer.Exit(to_the_end(start, ConsoleReporter(most_rejects=_SHOWN_BY_DEFAULT)).exit_status)


@rejects.command()
def dismiss(
    job: JobArgument,
    ids: Ids = None,
    everything: Annotated[bool, typer.Option("--all", help="All of the job's rejects.")] = False,
    store: StoreOption = None,
) -> None:
    """Remove rejects for good, with their messages."""
    from pointsmith.cli.console import say

    if bool(ids) == everything:
        raise JobError("Give either the ids of the rejects to dismiss, from `rejects list`, or --all.")
    count = library.dismiss_rejects(job, None if everything else ids, store=store)
    say(f"{library.job_name(job)}: {counted(count, 'reject')} dismissed")
