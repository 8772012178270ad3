"""What a job remembers from one commit to the next: texts, mostly JSON, by kind and key."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

Memory = dict[str, dict[str, str]]
Changes = dict[str, dict[str, str | None]]
"""None deletes a key."""

POSITION = "position"
"""The source's."""
STATE, LAST_POINT = "state", "last_point"
"""The scripts'."""
TIMERS, TRANSFORMS = "timers", "transforms"
BACKFILLS = "backfills"
"""The timers and transform state of each backfill that has not ended."""
DECODERS = "decoders"
FETCHED = "fetched"
"""What the host has fetched for decoders, such as schemas. It is never taken back."""
STATE_SOURCE = "state_source"
"""The streams whose messages ran with state, and their origins."""
REPLAYED = "replayed"
"""The streams that replays have written under, each with its message's sequence and arrival time."""
JOB = "job"
"""The host's own notes on the job, under the keys below."""
KINDS = (POSITION, STATE, LAST_POINT, TIMERS, TRANSFORMS, BACKFILLS, DECODERS, FETCHED, STATE_SOURCE, REPLAYED, JOB)
COMPUTED = (STATE, LAST_POINT, TIMERS, TRANSFORMS, DECODERS)
"""What follows from the messages. History saves it, and `--reprocess` takes it back."""

LAST_RUN = "last_run"
ARRIVALS = "arrival in "
"""Before a stream's name: the time that its last message was given."""
INBOX = "inbox"
"""The inbox's next message: a row, and an index in it."""
UNSETTLED = "owed_by_sinks"
"""Null while a full refresh is being swapped in. A store of format 1 may have streams here that sinks must delete."""
REFRESHED = "refreshed"
LAST_MESSAGE = "last_message"
"""When it arrived."""
NEXT_SEQUENCE = "next_sequence"
"""In the journal's own stream, which numbers the messages that have none."""
ONLY_TICKS_FROM = "only_ticks_from"
"""The sequence there after the last message that was no tick."""
LAST_TICK = "last_tick"
"""Its time."""
OUTLAST_REFRESH = (LAST_RUN, INBOX, LAST_MESSAGE, NEXT_SEQUENCE)

_to_text = json.JSONEncoder(separators=(",", ":")).encode


def empty() -> Memory:
    return {kind: {} for kind in KINDS}


def apply_changes(memory: Memory, changes: Changes) -> None:
    for kind, texts in changes.items():
        saved = memory.setdefault(kind, {})
        for key, text in texts.items():
            if text is None:
                saved.pop(key, None)
            else:
                saved[key] = text


class Positions(MutableMapping[str, Any]):
    """A source's memory. It is kept as JSON text, so that a value reads the same before and after a restart."""

    def __init__(self, saved: dict[str, str]) -> None:
        self.texts = dict(saved)
        self.changes: dict[str, str | None] = {}
        """What is not committed yet."""

    def __getitem__(self, key: str) -> Any:
        return json.loads(self.texts[key])

    def __setitem__(self, key: str, value: Any) -> None:
        text = _to_text(value)
        if self.texts.get(key) != text:
            self.texts[key] = self.changes[key] = text

    def __delitem__(self, key: str) -> None:
        del self.texts[key]
        self.changes[key] = None

    def __contains__(self, key: object) -> bool:
        return key in self.texts

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.texts))

    def __len__(self) -> int:
        return len(self.texts)
