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
    spare: Mapping[str, str] = field(default_factory=dict)
    """A sample's own copies from another address. One serves only if the decoder's address gives none."""
    retry: Retry | None = None
    health: Health = field(default_factory=Health)
    is_live: bool = False
    """Whether the messages are new. What was kept then serves only in an outage, since a server may be set up anew."""
    _fetched: dict[str, str] = field(default_factory=dict)
    _spares_used: dict[str, str] = field(default_factory=dict)
    _missing: dict[str, tuple[float, str]] = field(default_factory=dict)

    def get(self, name: str, decoder: Decoder[Any], key: str, stop: Event) -> str:
        """Raises `Reject` if there is no such thing."""
        full = kept_as(decoder, key)
        if full in self._fetched:
            return self._fetched[full]
        if not self.is_live and full in self.kept:
            return self.kept[full]
        until, reason = self._missing.get(full, (0.0, ""))
        if time.monotonic() < until:
            raise Reject(reason)
        who = f"What the decoder {name!r} needs"
        attempt = partial(self._attempt, who, partial(decoder.fetch, key), full, stop)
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

    def name_of(self, decoder: Decoder[Any], key: str) -> str:
        """What to keep the result of `get` under. A spare keeps its own address, or it would pass for this one's."""
        full = kept_as(decoder, key)
        return self._spares_used.get(full, full)

    def _attempt(self, who: str, fetch: Callable[[], str], full: str, stop: Event) -> str:
        try:
            return _unless_stopped(fetch, stop)
        except (Unavailable, Reject) as error:
            if full in self.kept:
                return self.kept[full]
            spares = {text: name for name, text in self.spare.items() if _key_of(name) == _key_of(full)}
            if len(spares) == 1:
                text, self._spares_used[full] = spares.popitem()
                return text
            if isinstance(error, Unavailable):
                self.health.decoder_error = printable(f"{who} is not available: {error}")
            raise
        except PointsmithError:
            raise
        except Exception as error:
            raise PointsmithError(f"{who} could not be fetched: {type(error).__name__}: {error}") from error


def kept_as(decoder: Decoder[Any], key: str) -> str:
    return f"{decoder.fetches_from} {key}"


def _key_of(name: str) -> str:
    return name.partition(" ")[2]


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
