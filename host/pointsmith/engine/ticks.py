"""How time passes for timers and transforms.

Their clock follows the messages' arrival times. When no message comes and something is due, the loop adds a tick: a
message that no processor sees and no source is told of. So what time causes has a stream and a sequence like all else.
"""

import math
import time
from collections.abc import Callable

from pointsmith.api.message import Batch
from pointsmith.base.times import EARLIEST
from pointsmith.engine.health import Health

_ORIGIN, _UNIT = "the clock", "tick"
_SHORTEST_HOLD, _LONGEST_HOLD, _LONGEST_PAUSE = 0.5, 10.0, 2.0
_BURST_MESSAGES, _CALM_WAITS = 10, 3
"""A queue comes in bursts. It is empty once the source has waited this often in a row with no burst between."""


def tick(now: int, *, end: int | None = None) -> Batch:
    """With `end`, it is the last of a finite run, which ended at that time."""
    params = {} if end is None else {"end": end}
    return Batch(payloads=[b""], origin=_ORIGIN, unit=_UNIT, places=[now], times=[now], params=params)


def is_tick(batch: Batch) -> bool:
    return batch.unit == _UNIT and batch.origin == _ORIGIN


def end_of_run(batch: Batch) -> int | None:
    return batch.params.get("end") if is_tick(batch) else None


class Watermark:
    """Follows a source, to say up to what time all of its messages have come.

    A listener that has been away, or was not asked, may have messages waiting, and a broker that gives no time stamps
    hands over its queue as if it were new. So the clock is held until that queue has come.
    """

    def __init__(self, now: Callable[[], int], health: Health, *, listens: bool) -> None:
        self._now, self._health, self._listens = now, health, listens
        self._held = listens
        self._back_since = self._last_call = -math.inf
        self._messages = self._calm_waits = 0

    def after(self, batch: Batch | None, stated: int | None) -> int:
        """Call it for all that the source yields, with the source's own `watermark`. It sets the batch's."""
        if self._listens:
            self._follow(batch)
        held = self._held and not (batch and batch.times)
        now = self._now()
        mark = EARLIEST if held else now if stated is None else min(stated, now)
        if batch and mark < max(batch.times, default=now):
            batch.watermark = mark
        return mark

    def _follow(self, batch: Batch | None) -> None:
        now = time.monotonic()
        if self._health.source_error or now - self._last_call > _LONGEST_PAUSE:
            self._held, self._back_since, self._calm_waits = True, now, 0
        self._last_call = now
        if batch is not None:
            self._messages += len(batch)
        else:
            self._calm_waits = self._calm_waits + 1 if self._messages < _BURST_MESSAGES else 0
            self._messages = 0
        is_calm = batch is None and self._calm_waits >= _CALM_WAITS
        if now - self._back_since >= (_SHORTEST_HOLD if is_calm else _LONGEST_HOLD):
            self._held = False
