"""Writes records to InfluxDB as line protocol."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pointsmith import Refusal
from pointsmith.toolkit.basics import redact, shorten
from pointsmith.toolkit.formats import blocks, protocol_lines
from pointsmith.toolkit.http import HttpError
from pointsmith.toolkit.http.posting import Failure, PostingSink, find_failures
from pointsmith_plugins.influxdb.settings import InfluxSettings

if TYPE_CHECKING:
    import httpx

    from pointsmith import Records

Line = tuple[int, str]
"""A record's place in the commit, and its text."""

_ABOUT_LINES = re.compile(r"partial write|(unable|failed) to parse|parsing failed|type conflict|line protocol|on line")
_DROPPED = re.compile(r"dropped=(\d+)[^=]*$")


class InfluxSink(PostingSink[InfluxSettings]):
    def write(self, records: "Records") -> list[Refusal]:
        reasons: dict[int, str] = {}
        for block in blocks(enumerate(protocol_lines(records)), self.settings.batch_size):
            lines = [(place, text) for place, text in block if isinstance(text, str)]
            if len(lines) < len(block):
                reasons |= {place: f"InfluxDB cannot hold {why}" for place, why in block if not isinstance(why, str)}
            if not len(records.properties):  # Their several lines would have to keep their order.
                # A conflict costs a whole measurement. Side by side, its lines are found in a few requests.
                lines.sort(key=lambda line: line[1].partition(" ")[0].partition(",")[0])
            if lines:
                reasons |= {place: reason for (place, _), reason in find_failures(lines, self._send)}
        if not reasons:
            return []
        return [Refusal(record, reasons[place]) for place, record in enumerate(records) if place in reasons]

    def _send(self, lines: Sequence[Line]) -> Failure | None:
        url, token = self.settings.write_url, self.settings.token
        headers = {"Authorization": f"Token {token.get_secret_value()}"} if token else {}
        body = "".join([text for _, text in lines])
        response = self.post(
            url, body, headers, expect=lambda it: _blames_lines(it) or _lacks_policy(it) or it.status_code == 404
        )
        if _lacks_policy(response):
            raise HttpError(url, f"{_message(response)}. Create it, or check `retention_policy`.")
        if response.status_code == 404:
            hint = (
                "Create the database" if self.settings.database else "Create the bucket (InfluxDB 1 needs `database`)"
            )
            raise HttpError(url, f"the server answered 404 ({_message(response)}). {hint}, or check `url`.")
        if response.status_code == 200 and "html" in response.headers.get("content-type", ""):
            raise HttpError(url, "the answer is a web page, so nothing was stored. Check `url`.")
        if response.is_success:
            return None
        dropped = _DROPPED.search(response.text)
        all_dropped = dropped is not None and int(dropped[1]) == body.count("\n")
        return Failure(f"InfluxDB answered {response.status_code}: {_message(response)}", all_dropped)


def _blames_lines(response: "httpx.Response") -> bool:
    """A 400 may be about the request instead, or come from a proxy. That must not make rejects of good records."""
    status = response.status_code
    return status in (413, 422) or (status == 400 and _ABOUT_LINES.search(response.text) is not None)


def _lacks_policy(response: "httpx.Response") -> bool:
    """InfluxDB 1 answers this mistake with a 500, but waiting will not mend it."""
    return response.status_code == 500 and "retention policy not found" in response.text


def _message(response: "httpx.Response") -> str:
    try:
        answer = response.json()
        text = str(answer.get("error") or answer["message"])
    except (ValueError, AttributeError, KeyError):
        text = response.text or response.reason_phrase
    return shorten(" ".join(redact(text).split()), 400)
