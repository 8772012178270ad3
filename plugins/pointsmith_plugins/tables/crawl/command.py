"""The options of `crawl`. `--help` imports this, so the work is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def crawl(
    paths: Annotated[list[str], Argument(metavar="PATH", help="Files, folders, globs or URLs.")],
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Write a job that loads the tables here.")] = None,
    tables: Annotated[
        list[str] | None,
        Option("--table", metavar="[NAME=]PATH", help="A table for this path. Default: the record and its arrays."),
    ] = None,
    records: Annotated[int, Option(min=1, help="How many records to sample.")] = 100,
    everything: Annotated[bool, Option("--all", help="Sample every record.")] = False,
    names: Annotated[list[str] | None, Option("--file", metavar="NAME", help="Sample only the named files.")] = None,
    form: Annotated[str | None, Option("--format", help="lines or document. Default: by the file's name.")] = None,
    each: Annotated[str | None, Option(metavar="POINTER", help="The array whose elements are the records.")] = None,
    encoding: Annotated[str | None, Option(help="The files' encoding, if not UTF-8 and with no BOM.")] = None,
    exclude: Annotated[str | None, Option(metavar="REGEX", help="Skip files whose path has a match.")] = None,
    recursive: Annotated[bool, Option("--recursive", help="Look in sub-folders too.")] = False,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A sign-in setting of the file source, such as sftp.key_file=..."),
    ] = None,
) -> None:
    """Show the schema of JSON files as a tree, and write a job that loads them into tables."""
    from pointsmith_plugins.tables.crawl import steps

    given = {"format": form, "each": each, "encoding": encoding, "exclude": exclude, "recursive": recursive or None}
    source = {"path": paths} | {name: value for name, value in given.items() if value is not None}
    steps.crawl(
        steps.with_settings(source, settings or []), None if everything else records, names or [], tables or [], out
    )
