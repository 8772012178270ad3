"""Fetches what decoders ask for, since a worker has no network. What was fetched is committed with the records."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from threading import Event, Thread
from typing import Any

from pointsmith.api.decoder import Decoder
from pointsmith.base.errors import PointsmithError, Reject, Unavailable
from pointsmith.engine.health import Health
from pointsmith.engine.retry import Retry
from pointsmith.journal.rejects import printable

_MISSING_SECONDS, _MOST_MISSING = 10.0, 1000
"""How long, and of how many keys, it is remembered that there is no such thing."""
_POLL_SECONDS = 0.05


@dataclass
class Fetcher:
    """One for a run, which its supervisors share. By default it prefers what was kept, and waits for no outage."""

    kept: Mapping[str, str] = field(default_factory=dict)
    """What was fetched before, by `kept_as`."""
    _: KW_ONLY
    retry: Retry | None = None
    health: Health = field(default_factory=Health)
    is_live: bool = False
    """Whether the messages are new. What was kept then serves only in an outage, since a server may be set up anew."""
    _fetched: dict[str, str] = field(default_factory=dict)
    _missing: dict[str, tuple[float, str]] = field(default_factory=dict)

    def get(self, name: str, decoder: Decoder[Any], key: str, stop: Event) -> str:
        """Raises `Reject` if there is no such thing."""
        full = kept_as(decoder, key)
        if full in self._fetched:
            return self._fetched[full]
        if not self.is_live and (text := _find(self.kept, full, key)) is not None:
            return text
        until, reason = self._missing.get(full, (0.0, ""))
        if time.monotonic() < until:
            raise Reject(reason)
        who = f"What the decoder {name!r} needs"
        attempt = partial(self._attempt, who, partial(decoder.fetch, key), self.kept.get(full), stop)
        try:
            self._fetched[full] = replace(self.retry, stop=stop)(who, attempt) if self.retry else attempt()
        except Reject as reject:
            if len(self._missing) >= _MOST_MISSING:
                self._missing.clear()
            self._missing[full] = time.monotonic() + _MISSING_SECONDS, reject.reason
            raise
        except Unavailable as error:
            raise PointsmithError(f"{who} is not available, and no copy was kept: {error}") from error
        finally:
            self.health.decoder_error = None
        return self._fetched[full]

    def _attempt(self, who: str, fetch: Callable[[], str], kept: str | None, stop: Event) -> str:
        try:
            return _unless_stopped(fetch, stop)
        except (Unavailable, Reject) as error:
            if kept is not None:
                return kept
            if isinstance(error, Unavailable):
                self.health.decoder_error = printable(f"{who} is not available: {error}")
            raise
        except PointsmithError:
            raise
        except Exception as error:
            raise PointsmithError(f"{who} could not be fetched: {type(error).__name__}: {error}") from error


def kept_as(decoder: Decoder[Any], key: str) -> str:
    return f"{decoder.fetches_from} {key}"


def _find(kept: Mapping[str, str], full: str, key: str) -> str | None:
    """A sample or a past message may be from a time, or a machine, at which the server had another address."""
    if full in kept:
        return kept[full]
    found = {text for name, text in list(kept.items()) if name.partition(" ")[2] == key}
    return found.pop() if len(found) == 1 else None


def _unless_stopped(fetch: Callable[[], str], stop: Event) -> str:
    """A server that hangs must not hold up a stop."""
    future: Future[str] = Future()

    def run() -> None:
        try:
            future.set_result(fetch())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not wait([future], _POLL_SECONDS).done:
        if stop.is_set():
            raise PointsmithError("Stopped while a decoder was waiting.")
    return future.result()
