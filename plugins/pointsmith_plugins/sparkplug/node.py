"""What a host knows of one edge node, and what each of its messages changes."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zlib import crc32

from pointsmith import Decoding, Message, Reject
from pointsmith_plugins.sparkplug.metrics import Birth, Metric, Unresolved, birth_of, read_metrics
from pointsmith_plugins.sparkplug.session import MOST_OUT_OF_ORDER, Session
from pointsmith_plugins.sparkplug.settings import SparkplugSettings
from pointsmith_plugins.sparkplug.values import NOT_CONNECTED, leaves


class Node:
    """One edge node, while one of its messages is decoded."""

    def __init__(
        self, name: str, decoding: Decoding, settings: SparkplugSettings, parse: Callable[[bytes], Any]
    ) -> None:
        self._name, self._decoding, self._state = name, decoding, decoding.state
        self._settings, self._parse = settings, parse
        saved = self._state.get(name)
        self._session = Session(**saved) if saved else None
        self.needs_birth = False

    def parse(self, kind: str, device: str, data: bytes) -> Any:
        try:
            payload = self._parse(data)
            if kind != "NDEATH" and not (payload.HasField("seq") and payload.seq < 256):
                raise Reject("the payload has no `seq` from 0 to 255. It is cut short, or is not Sparkplug B")
        except Reject:
            if self._session and kind != "NDEATH":
                self._session.unread += 1
            if kind.endswith("BIRTH"):  # The aliases have changed, and it is not known how.
                self._forget(device)
                self.needs_birth = True
            raise
        return payload

    def receive(self, kind: str, device: str, payload: Any, message: Message) -> list[Metric] | None:
        """None for a message that says nothing."""
        if kind == "NDEATH":
            return self._node_death(payload)
        checksum = crc32(message.payload, crc32(message.topic.encode(errors="replace")))
        if kind == "NBIRTH":
            self._forget("")
        if not self._session:
            self._session = Session(last=payload.seq + 255, bd_seq=_bd_seq(payload) if kind == "NBIRTH" else None)
            self.needs_birth = kind != "NBIRTH"
        elif self._session.is_repeat(payload.seq, checksum):
            self._decoding.skip("Sparkplug messages that came twice")
            return None
        patience = round(self._settings.reorder_timeout * 1e6)
        position, is_gap = self._session.place(payload.seq, checksum, message.time, patience)
        self.needs_birth |= is_gap
        if kind.endswith("BIRTH"):
            metrics = self._birth(device, payload, position)
        elif kind == "DDEATH":
            metrics = self._device_death(device, payload, position)
        else:
            metrics = self._data_or_hold(device, payload, position, message.payload)
        return metrics + self._release()

    def save(self) -> None:
        if self._session:
            self._state[self._name] = vars(self._session)
        else:
            self._state.pop(self._name, None)

    def _birth(self, device: str, payload: Any, position: int) -> list[Metric]:
        assert self._session
        birth, known = birth_of(payload, position), self._birth_of(device)
        if not known or known["position"] < position:
            self._state[self._key(device)] = birth
            self._session.devices += [] if known else [device]
        metrics = read_metrics(payload, self._entity(device), birth["types"], _nameless)
        stored = (metric for metric in metrics if not metric["transient"])
        birth["points"] = list({name: None for each in stored for name, _ in leaves(each["name"], each["value"])})
        return metrics

    def _data_or_hold(self, device: str, payload: Any, position: int, data: bytes) -> list[Metric]:
        assert self._session
        session = self._session
        try:
            return self._data(device, payload, position)
        except Unresolved as error:
            self.needs_birth = True
            if session.missing and session.missing[0] < position and len(session.held) < MOST_OUT_OF_ORDER:
                session.held.append((position, device, b64encode(data).decode()))
                raise Reject(
                    f"{error.reason}. If what is missing comes in time, these values are stored with it"
                ) from None
            advice = "" if self._settings.rebirth else ". Set `rebirth: true` to ask the node for its births"
            raise Reject(error.reason + advice) from None

    def _data(self, device: str, payload: Any, position: int) -> list[Metric]:
        assert self._session
        birth, entity = self._birth_of(device), self._entity(device)
        is_current = birth and (self._settings.fixed_aliases or self._session.is_unbroken(birth["position"], position))

        def name_of(alias: int) -> str:
            if not birth:
                raise Unresolved(f"the alias {alias} is unknown, since no birth of {entity} has come")
            if not is_current:
                raise Unresolved(f"the alias {alias} may be stale, since a gap in `seq` may hide a birth of {entity}")
            if not (name := birth["names"].get(str(alias))):
                raise Unresolved(f"the alias {alias} is unknown: the birth of {entity} gave it to no metric, or to two")
            return name

        return read_metrics(payload, entity, birth["types"] if birth else {}, name_of)

    def _release(self) -> list[Metric]:
        """The values that came ahead of their turn, once the gap before them has closed."""
        assert self._session
        metrics: list[Metric] = []
        while self._session.held and not self._session.missing:
            position, device, data = self._session.held.pop(0)
            with suppress(Reject):  # It is a reject already.
                metrics += self._data(device, self._parse(b64decode(data)), position)
        return metrics

    def _device_death(self, device: str, payload: Any, position: int) -> list[Metric]:
        birth = self._birth_of(device)
        if not birth or birth["position"] > position:
            return []
        metrics = self._stale(device, payload.timestamp or None)
        self._forget(device)
        return metrics

    def _node_death(self, payload: Any) -> list[Metric] | None:
        """The broker sends it, with the time at which the node connected. So its arrival is its time."""
        if not self._session or self._session.bd_seq not in (None, _bd_seq(payload)):
            self._decoding.skip("Sparkplug deaths that belong to no current birth")
            return None
        metrics = [metric for device in self._session.devices for metric in self._stale(device, None)]
        self._forget("")
        return metrics

    def _stale(self, device: str, timestamp: int | None) -> list[Metric]:
        entity, birth = self._entity(device), self._state[self._key(device)]
        rest = {
            "value": None,
            "timestamp": timestamp,
            "quality": NOT_CONNECTED,
            "historical": False,
            "transient": False,
        }
        return [{"entity": entity, "name": name, "type": None, **rest} for name in birth["points"]]

    def _forget(self, device: str) -> None:
        """The node's own end is that of its devices, and of its session."""
        if session := self._session:
            for each in [name for name in session.devices if name == device or not device]:
                session.devices.remove(each)
                del self._state[self._key(each)]
            self._session = session if device else None

    def _birth_of(self, device: str) -> Birth | None:
        return self._state.get(self._key(device))

    def _key(self, device: str) -> str:
        return f"{self._name}#{device}"

    def _entity(self, device: str) -> str:
        return f"{self._name}/{device}" if device else self._name


def _bd_seq(payload: Any) -> int | None:
    return next((each.long_value or each.int_value for each in payload.metrics if each.name == "bdSeq"), None)


def _nameless(alias: int) -> str:
    raise Reject(f"the birth's metric with the alias {alias} has no name")
