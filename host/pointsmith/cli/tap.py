import re
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pointsmith import library
from pointsmith.base.errors import counted, encodable, shorten
from pointsmith.base.exact_json import to_json
from pointsmith.base.terminal import harmless
from pointsmith.cli.options import JobArgument, StoreOption

if TYPE_CHECKING:
    from pointsmith.library import Tapped

_LONGEST_LINE, _MOST_RECORDS = 2000, 50
_UNESCAPED_BY_JSON = re.compile(r"[\x7f-\x9f\u2028\u2029]")


class Style(StrEnum):
    text = "text"
    jsonl = "jsonl"


def tap(
    job: JobArgument,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="FILTER", help="Only these topics, with + # or *. Repeatable.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, help="End after this many messages.")] = None,
    store: StoreOption = None,
    format: Annotated[Style, typer.Option("--format", help="For a person, or for a program.")] = Style.text,
) -> None:
    """Print messages as they arrive, with the records or reject of each. Takes nothing from the job."""
    from pointsmith.cli.console import ConsoleReporter, stop_on_signals

    def show(message: "Tapped") -> None:
        print(encodable(_as_json(message) if format is Style.jsonl else _as_text(message)), flush=True)

    with stop_on_signals() as stop:
        library.tap(job, show, topics=topic or [], count=count, store=store, reporter=ConsoleReporter(), stop=stop)


def _as_text(message: "Tapped") -> str:
    """No line break in a user's data gets through, so a payload cannot pose as another message."""
    return "\n".join(harmless(shorten(line, _LONGEST_LINE)).replace("\n", r"\n") for line in _lines(message))


def _lines(message: "Tapped") -> Iterator[str]:
    marks = " (retained)" * message.retained + (f" key {_text(message.key)}" if message.key else "")
    payload = re.sub(r"\s*\n\s*", " ", (message.decoded or _text(message.payload[:_LONGEST_LINE])).strip())
    yield f"{message.time} {message.topic or message.origin}{marks} {payload}"
    yield from (f"  printed: {text}" for text in message.logs)
    yield from (f"  {_record(record)}" for record in message.records[:_MOST_RECORDS])
    if more := len(message.records[_MOST_RECORDS:]) + message.more_records:
        yield f"  and {counted(more, 'more record')}"
    yield from (f"  skipped: {reason}" for reason in message.skipped)
    if message.reject:
        first, *rest = message.reject["reason"].split("\n")
        yield f"  rejected ({message.reject['stage']}): {first}"
        yield from (f"    {line}" for line in rest)
    elif not (message.records or message.skipped):
        yield "  no records"


def _record(record: dict[str, Any]) -> str:
    from pointsmith import GOOD

    if record["kind"] != "point":
        return f"{record['kind']} {to_json({name: value for name, value in record.items() if name != 'kind'})}"
    tags = "".join(f" {name}={value}" for name, value in record["tags"].items())
    quality = "" if record["quality"] == GOOD else f", quality {record['quality']}"
    return f"{record['entity']} {record['name']}{tags} = {to_json(record['value'])} at {record['time']}{quality}"


def _as_json(message: "Tapped") -> str:
    fields = vars(message) | {
        "payload": _text(message.payload),
        "key": None if message.key is None else _text(message.key),
    }
    del fields["envelope"], fields["params"]
    return _UNESCAPED_BY_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", to_json(fields))


def _text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")
