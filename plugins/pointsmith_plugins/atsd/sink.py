"""Sends records to ATSD as network commands, over HTTP."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from pointsmith import JobContext, Point, PointsmithError, Refusal
from pointsmith.kit import shorten
from pointsmith.kit.http import Connection, Failure, HttpError, HttpUrl, PostingSink
from pointsmith.records.formats import Command, blocks, command_name, commands
from pointsmith_plugins.atsd.limits import rounds_as_float, storable

if TYPE_CHECKING:
    from pointsmith import Records

_PATH = "/api/v1/command"
_QUOTED = re.compile(r'"[^"]*"')
_TIMED = re.compile(r"[ \t](d|ms|s):")
_ACTS_EACH_TIME = re.compile(r"[ \t](a:(?!false)|p:(?!true))")


class AtsdSettings(Connection):
    url: HttpUrl = Field(description="The server's address, such as https://atsd.example.org:8443.")
    commit: bool = Field(True, description="Whether ATSD answers only once the commands are in its storage.")
    batch_size: int = Field(1000, ge=1, description="The most commands in one request.")
    ignore_invalid: bool = Field(True, description="Whether what ATSD refuses becomes a reject, or fails the run.")
    exact_numbers: bool = Field(True, description="Makes a metric decimal before a number that a float would round.")

    @field_validator("url")
    @classmethod
    def _is_the_server(cls, url: str) -> str:
        if urlsplit(url).query or urlsplit(url).fragment:
            raise ValueError("give the server's address alone, with no query")
        return url.rstrip("/").removesuffix(_PATH)


class AtsdSink(PostingSink[AtsdSettings]):
    kinds = ("point", "property", "event")

    def __init__(self, settings: AtsdSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._decimal_metrics: set[str] = set()

    def write(self, records: "Records") -> list[Refusal]:
        refusals: list[Refusal] = []
        for command, reason in self.deliver(self._batches(records, refusals), self._send_data):
            refusals += [Refusal(record, f"{reason}: {shorten(command.text)!r}") for record in command.records]
        self._stop_at_invalid(refusals)
        return refusals

    def check(self) -> str:
        from pointsmith.kit.http import Request, Session

        url = f"{self.settings.url}/api/v1/ping"
        with closing(Session(self.settings, retries=0)) as session:
            return session.probe(Request(url=url, home=url))

    def _batches(self, records: "Records", refusals: list[Refusal]) -> Iterator[list[Command]]:
        for _, alike in groupby(_sendable(records, refusals), _is_repeatable):
            for batch in blocks(alike, self.settings.batch_size):
                self._stop_at_invalid(refusals)
                yield batch

    def _send_data(self, batch: Sequence[Command]) -> Failure | None:
        if self.settings.exact_numbers:
            self._widen_metrics(batch)
        failure = self._send(batch)
        if failure is None or failure.of_all or _is_repeatable(batch[0]):
            return failure
        # With no way to tell which commands failed, all become rejects, so that none is lost.
        doubt = "It does not say which, and this one is not safe to send twice to find out"
        return Failure(f"{failure.reason}. {doubt}", of_all=True)

    def _widen_metrics(self, batch: Sequence[Command]) -> None:
        """Decimal holds every number that any other type does, so no metric is the worse for it."""
        records = (record for command in batch for record in command.records)
        names = {command_name(it.name).lower() for it in records if isinstance(it, Point) and rounds_as_float(it)}
        for block in blocks(sorted(names - self._decimal_metrics), self.settings.batch_size):
            # Always with a commit: the type has to be in force when the number comes.
            if self._send([Command([], f"metric m:{_quoted(name)} p:decimal") for name in block], commit=True):
                raise PointsmithError(
                    f"ATSD would not make these metrics decimal, and would round their numbers: "
                    f"{shorten(', '.join(block), 200)}. Let the account change metrics, or set their data types in "
                    "ATSD and `exact_numbers: false` on the sink."
                )
            self._decimal_metrics.update(block)

    def _stop_at_invalid(self, refusals: list[Refusal]) -> None:
        if refusals and not self.settings.ignore_invalid:
            raise PointsmithError(
                f"{refusals[0].reason}. The record is {shorten(repr(refusals[0].record), 200)}. "
                "Set `ignore_invalid: true` on the atsd sink to keep such records as rejects and go on."
            )

    def _send(self, batch: Sequence[Command], *, commit: bool = False) -> Failure | None:
        url = self.settings.url + _PATH + ("?commit=true" if commit or self.settings.commit else "")
        body = "".join(command.text + "\n" for command in batch)
        response = self.post(url, body, {}, expect=lambda it: it.status_code == 413)
        if response.status_code == 413:
            raise HttpError(url, f"the server finds {len(batch):,} commands too large (413). Lower `batch_size`.")
        try:
            counts = response.json()
            failed, stored = int(counts["fail"]), int(counts["success"])
        except (ValueError, TypeError, KeyError):
            raise HttpError(url, "the answer is not ATSD's count of commands. Check `url`.") from None
        if failed + stored != len(batch):
            raise HttpError(url, f"{len(batch):,} commands were sent, and ATSD counted {failed + stored:,}.")
        if failed == len(batch):
            return Failure("ATSD failed the command", of_all=True)
        return Failure(f"ATSD failed {failed:,} of the {len(batch):,} commands in a request") if failed else None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if '"' in name or "=" in name else name


def _sendable(records: "Records", refusals: list[Refusal]) -> Iterator[Command]:
    for command in commands(storable(records, refusals)):
        if command.fault:
            refusals += [Refusal(record, f"ATSD cannot hold {command.fault}") for record in command.records]
        else:
            yield command


def _is_repeatable(command: Command) -> bool:
    """Whether a second copy only overwrites it. Not so if it takes the server's time, appends or only fires rules."""
    if not command.records[0].command:
        return True
    outline = _QUOTED.sub("", command.text)
    return _TIMED.search(outline) is not None and _ACTS_EACH_TIME.search(outline) is None
