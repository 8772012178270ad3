"""Writes records to InfluxDB as line protocol."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pointsmith import Refusal
from pointsmith.kit import redact, shorten
from pointsmith.kit.http import Failure, HttpError, PostingSink
from pointsmith_plugins.influxdb.lines import Line, batches, body_of, measurement_of
from pointsmith_plugins.influxdb.settings import InfluxSettings

if TYPE_CHECKING:
    import httpx

    from pointsmith import Records

_ABOUT_LINES = re.compile(
    r"partial write|(unable|failed) to parse|parsing failed|type conflict|line protocol|on line|invalid column type"
    r"|reserved column|writing requires points|write was empty"
)
_SCHEMA_LIMIT = re.compile(r"would exceed (number of|the)|service limit reached")
_TABLE_LIMIT = "number of tables"
_DATABASE_LIMIT = "new database would exceed"
_DROPPED = re.compile(r"dropped=(\d+)[^=]*$")


class InfluxSink(PostingSink[InfluxSettings]):
    kinds = ("point", "property", "event")

    def write(self, records: "Records") -> list[Refusal]:
        reasons: dict[int, str] = {}
        for (place, _), reason in self.deliver(batches(records, self.settings, reasons), self._send):
            reasons[place] = reason
        if not reasons:
            return []
        return [Refusal(record, reasons[place]) for place, record in enumerate(records) if place in reasons]

    def check(self) -> str:
        """Writes no lines. Some versions refuse that, but only once they have checked the account."""
        self._send([])
        return redact(f"{self.settings.url} lets the account write to {self.settings.database or self.settings.bucket}")

    def _send(self, lines: Sequence[Line]) -> Failure | None:
        url, token = self.settings.write_url, self.settings.token
        headers = {"Authorization": f"Token {token.get_secret_value()}"} if token else {}
        headers, body = headers | {"Content-Type": "text/plain; charset=utf-8"}, body_of(lines)
        response = self.post(
            url, body, headers, expect=lambda it: _blames_lines(it) or _lacks_policy(it) or it.status_code == 404
        )
        if _lacks_policy(response):
            raise HttpError(url, f"{_message(response)}. Create it, or check `retention_policy`.")
        if _DATABASE_LIMIT in response.text:
            raise HttpError(url, f"{_message(response)}. Write to a database that exists.")
        if response.status_code == 404:
            hint = (
                "Create the database" if self.settings.database else "Create the bucket (InfluxDB 1 needs `database`)"
            )
            raise HttpError(url, f"the server answered 404 ({_message(response)}). {hint}, or check `url`.")
        if response.status_code == 200 and "html" in response.headers.get("content-type", ""):
            raise HttpError(url, "the answer is a web page, so nothing was stored. Check `url`.")
        if response.is_success:
            return None
        reason = f"InfluxDB answered {response.status_code}: {_message(response)}"
        if _TABLE_LIMIT in reason and not self.settings.measurement:
            reason += ". Each name is a table: set `measurement` on the sink to keep the job's names in one"
        return Failure(reason, _blames_all(response, lines))


def _blames_lines(response: "httpx.Response") -> bool:
    """A 400 may be about the request instead, or come from a proxy. That must not make rejects of good records."""
    status = response.status_code
    if status in (400, 500) and (_SCHEMA_LIMIT.search(response.text) or _DATABASE_LIMIT in response.text):
        return True
    return status in (413, 422) or (status == 400 and _ABOUT_LINES.search(response.text) is not None)


def _blames_all(response: "httpx.Response", lines: Sequence[Line]) -> bool:
    """Whether every line is refused for the one reason, which saves asking about each."""
    count = sum(text.count("\n") for _, text in lines)
    if dropped := _DROPPED.search(response.text):
        return int(dropped[1]) == count
    causes = _causes(response)
    if _TABLE_LIMIT in response.text and count == len(lines) and len(set(map(measurement_of, lines))) == 1:
        return True
    return len(causes) == count and len(set(causes)) == 1


def _causes(response: "httpx.Response") -> list[str]:
    """InfluxDB 3 lists the lines that it refused under `data`, or gives the first there."""
    try:
        data = response.json()["data"]
        return [str(each["error_message"]) for each in (data if isinstance(data, list) else [data])]
    except (ValueError, TypeError, KeyError):
        return []


def _lacks_policy(response: "httpx.Response") -> bool:
    """InfluxDB 1 answers this mistake with a 500, but waiting will not mend it."""
    return response.status_code == 500 and "retention policy not found" in response.text


def _message(response: "httpx.Response") -> str:
    try:
        answer = response.json()
        text = str(answer.get("error") or answer["message"])
    except (ValueError, AttributeError, KeyError):
        text = response.text or response.reason_phrase
    text = ": ".join([text, *_causes(response)[:1]])
    return shorten(" ".join(redact(text).split()), 400)
