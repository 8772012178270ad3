"""The HTTP sink: a request for each message, or for each batch. The job file alone says which host is called."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, takewhile
from typing import Annotated, Literal, Self
from urllib.parse import quote, urlsplit

from pydantic import Field, model_validator

from pointsmith import JobContext, JobError, Publication, Record
from pointsmith.kit import redact, shorten
from pointsmith.kit.http import Connection, PostingSink, check_url
from pointsmith.kit.placeholders import Placeholders, Template, Value
from pointsmith.kit.publishing import Failure, Outgoing, Publishing, PublishingSink, server_address
from pointsmith.records.formats import CSV_HEADER

_PAST_HOST = re.compile(r"https?://[^/?#]+[/?]", re.I)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_FOR_SCRIPTS = re.compile(
    r"host|authorization|cookie|connection|content-length|expect|te|trailer|transfer-encoding|upgrade|forwarded"
    r"|(proxy|x-forwarded|x-original|x-rewrite|x-http|x-method)-.*|x-host",
    re.I,
)
"""These steer a request, or say who makes it."""
_ABOUT_THE_MESSAGE = (400, 409, 413, 414, 415, 422, 431)
_RECORDS_IN_BATCH, _BATCH_BYTES = 1000, 2**20
_LONGEST_URL = 8000
_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
_TEXT, _JSON = "text/plain; charset=utf-8", "application/json"


class HttpSinkSettings(Publishing, Connection):
    url: Annotated[Template, Placeholders("FIELD")] = Field(
        description="Where to send. After the host it may name a record's fields, as ${topic} or ${entity}."
    )
    method: Literal["POST", "PUT", "PATCH"] = Field(default="POST", description="The requests' method.")
    batch_size: int | None = Field(
        default=None, ge=1, description="The most in one request. Default: one message, or 1,000 other records."
    )
    batch_as: Literal["lines", "array"] = Field(default="lines", description="A batch's body: lines, or a JSON array.")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.url.uses and not _PAST_HOST.match(self.fixed_part):
            raise ValueError(
                "a placeholder in `url` has to come after the host and a /, so that no record can change it"
            )
        check_url(self.fixed_part)
        if self.batch_as == "array" and self.format not in (None, "jsonl"):
            raise ValueError("`batch_as: array` needs `format: jsonl`")
        return self

    @property
    def fixed_part(self) -> str:
        """Of the URL: what comes before its first placeholder."""
        return "".join(map(str, takewhile(lambda part: isinstance(part, str), self.url.parts)))


class HttpSink(PublishingSink[HttpSinkSettings], PostingSink[HttpSinkSettings]):
    def __init__(self, settings: HttpSinkSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        url = urlsplit(settings.fixed_part)
        server = server_address("http", url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
        for address, path in job.inputs:
            if address == server and f"{url.path}/".startswith(f"{path.rstrip('/')}/"):
                raise JobError("the job would consume its own output, as its source listens at this `url`.")

    def check(self) -> str:
        """Asks with HEAD, so any answer will do but a refused sign-in, a redirect or a server's error."""
        url = self.settings.fixed_part
        answer = self.post(url, b"", {}, method="HEAD", expect=lambda it: it.status_code in (400, 404, 405, 501))
        return redact(f"{url} answered HEAD with {answer.status_code}")

    def destination(self, record: Record) -> str:
        if isinstance(record, Publication):
            _check_headers(record)
            if self._is_batched(record):
                self._check_fits_batch(record.payload)
        if not self.settings.url.uses:
            return self.settings.fixed_part
        url = self.settings.url.render(self.scope(record), partial(_in_url, record))
        if not {".", ".."}.isdisjoint(urlsplit(url).path.split("/")):
            raise ValueError("a . or .. in the URL's path would name another place")
        if len(url) > _LONGEST_URL:
            raise ValueError(f"the URL would be longer than {_LONGEST_URL:,} characters")
        return url

    def batches(self, messages: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
        """Of consecutive messages that have one address and the same headers."""
        for _, alike in groupby(messages, lambda each: (each.to, each.record.kind == "message", each.headers)):
            batch: list[Outgoing] = []
            size = 0
            for message in alike:
                if batch and (len(batch) == self._most(message.record) or size + len(message.payload) > _BATCH_BYTES):
                    yield batch
                    batch, size = [], 0
                batch.append(message)
                size += len(message.payload)
            yield batch

    def send(self, batch: Sequence[Outgoing]) -> Failure | None:
        first, (body, content_type) = batch[0], self._body(batch)
        headers = {"content-type": content_type} | {name.lower(): text.strip() for name, text in first.headers.items()}
        if isinstance(record := first.record, Publication) and not self._is_batched(record):
            headers["pointsmith-topic"] = quote(record.topic)
            headers |= {} if record.key is None else {"pointsmith-key": quote(record.key)}
        for name in self.settings.headers:
            headers.pop(name.lower(), None)
        ids = "".join(message.id for message in batch)
        headers["idempotency-key"] = ids if len(batch) == 1 else hashlib.sha256(ids.encode()).hexdigest()[:32]
        # With a fixed URL, a 404 is a mistake in the job, which must not turn every message into a reject.
        refusing = (*_ABOUT_THE_MESSAGE, *((404, 410) if self.settings.url.uses else ()))
        answer = self.post(
            first.to, body, headers, method=self.settings.method, expect=lambda it: it.status_code in refusing
        )
        if answer.is_success:
            return None
        said = shorten(" ".join(redact(answer.text[:4096]).split()), 200) or answer.reason_phrase
        return Failure(f"the server answered {answer.status_code} ({said})", of_all=answer.status_code in (404, 410))

    def _most(self, record: Record) -> int:
        return self.settings.batch_size or (1 if isinstance(record, Publication) else _RECORDS_IN_BATCH)

    def _is_batched(self, record: Record) -> bool:
        """A batch that happens to have one message is still a batch, so that a server sees one shape of body."""
        return self._most(record) > 1 or self.settings.batch_as == "array"

    def _check_fits_batch(self, payload: bytes) -> None:
        if self.settings.batch_as == "array" and not _is_json(payload):
            raise ValueError("its payload is not JSON, so it cannot be in an array")
        if self.settings.batch_as == "lines" and (b"\n" in payload or b"\r" in payload):
            raise ValueError("its payload has a line break, so it cannot be one line of a batch")

    def _body(self, batch: Sequence[Outgoing]) -> tuple[bytes, str]:
        payloads, record = [message.payload for message in batch], batch[0].record
        format = None if isinstance(record, Publication) else self.settings.format
        if self.settings.batch_as == "array":
            return b"[" + b",".join(payloads) + b"]", _JSON
        if format == "csv":
            payloads.insert(0, CSV_HEADER.rstrip().encode())
        elif not self._is_batched(record):
            return payloads[0], _type_of(payloads[0])
        is_json = format is None and all(map(_is_json, payloads))
        return b"\n".join([*payloads, b""]), _TYPES.get("jsonl" if is_json else format or "", _TEXT)


def _in_url(record: Record, value: Value) -> str:
    """In the path, a topic's slashes stay. Those of an entity or a key would let the data name another place."""
    has_levels = isinstance(record, Publication) and value == record.topic and "?" not in value.before
    return value if value.encoded else quote(value, safe="/" if has_levels else "")


def _check_headers(record: Publication) -> None:
    for name, text in record.headers.items():
        if not _HEADER_NAME.fullmatch(name) or not text.isprintable():
            raise ValueError(f"{shorten(repr(name))} is no HTTP header's name, or its value has a control character")
        if _NOT_FOR_SCRIPTS.fullmatch(name):
            raise ValueError(f"only the job file may set the header {name}")


def _is_json(payload: bytes) -> bool:
    try:
        json.loads(payload.decode(), parse_int=str, parse_constant=int)  # NaN is not JSON.
    except (ValueError, RecursionError):
        return False
    return True


def _type_of(payload: bytes) -> str:
    if _is_json(payload):
        return _JSON
    return _TEXT if payload.decode(errors="ignore").encode() == payload else "application/octet-stream"
