"""Reads what `mosquitto_sub -v` prints: a topic, a space and a payload, which may run over several lines."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from pointsmith.api.message import Batch
from pointsmith.api.settings import Limits
from pointsmith.authoring.traffic.sampling import Sample
from pointsmith.reading.framing import Framing, read_file

_LINES_JUDGED = 200
_MOST_LINES = 1_000_000
_LONGEST_TOPIC = 1000
# A topic may hold spaces. Before JSON it ends at the bracket, and else at the first space after its last slash.
_BEFORE_JSON = re.compile(rb'([^\s{\["][^{\["]*?) +([{\["].*)', re.DOTALL)
_BEFORE_TEXT = re.compile(rb'([^\s{\["](?:[^{\["]*?/)?[^\s/]*(?: [^\s/]+/\S*)*) (.*)', re.DOTALL)
_CONTINUES = re.compile(rb'[]\s}"]')
_LOG_LINE = re.compile(rb"\d+[-/:.]\d+[-/:.]\d+[ T]")


def read_mosquitto_sub(file: Path, encoding: str | None) -> list[Batch] | None:
    """A message each. None if it is another kind of file."""
    framing = Framing(format="lines", encoding=encoding or "utf-8")
    batches = read_file(file, framing, limits=Limits(), reads_json=False)
    lines = (line for batch in batches for line in batch.payloads)
    head = [next(lines, b"")]
    if head[0].lstrip()[:1] in b'{["' or _LOG_LINE.match(head[0]):
        return None
    head += islice(lines, _LINES_JUDGED)
    starts = [line for line in head if not _CONTINUES.match(line)]
    entries = _entries(iter(head))
    plausible = sum(b"/" in topic or (b" " not in topic and payload[:1] in (b"{", b"[")) for topic, payload in entries)
    if plausible <= len(starts) / 2:
        return None
    sample = Sample()
    for number, (topic, payload) in enumerate(_entries(islice(chain(head, lines), _MOST_LINES)), 1):
        name = topic.decode(errors="replace")
        if payload.strip() not in (b"", b"(null)"):  # That is how it prints an empty one.
            sample.add(Batch(payloads=[payload], origin=name, topic=name, places=[number]))
        if sample.is_full:
            break
    return sample.messages


def filter_for(messages: list[Batch]) -> str:
    """One that takes these topics, and others like them."""
    firsts = {message.topic.partition("/")[:2] for message in messages}
    return "".join(min(firsts)) + "#" if len(firsts) == 1 and min(firsts)[1] else "#"


def _entries(lines: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    topic, parts = b"", list[bytes]()
    for line in lines:
        if _CONTINUES.match(line):
            parts += [line] if topic else []
        elif match := _BEFORE_JSON.match(line, 0, _LONGEST_TOPIC) or _BEFORE_TEXT.match(line, 0, _LONGEST_TOPIC):
            if topic:
                yield topic, b"\n".join(parts)
            topic, parts = match[1], [line[match.start(2) :]]
    if topic:
        yield topic, b"\n".join(parts)
