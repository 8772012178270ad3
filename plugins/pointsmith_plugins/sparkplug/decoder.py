"""The `sparkplug` decoder: a message with its metrics' names, types and qualities resolved."""

import json
import math
import re
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from pointsmith import Decoder, Decoding, JobContext, Message, Presence, Reject, Several
from pointsmith.kit import require, shorten
from pointsmith_plugins.sparkplug.node import Node
from pointsmith_plugins.sparkplug.settings import SparkplugSettings

NAMESPACE = "spBv1.0"

_TOPIC = re.compile(r"spBv1\.0/([^/#]+)/([ND](?:BIRTH|DATA|DEATH|CMD))/([^/#]+)(?:/([^/#]+))?")
_STATE_TOPIC = re.compile(r"(spBv1\.0/)?STATE/[^/]+")
_NOTHING = Several(())
_MOST_NODES_ASKED = 100_000


class SparkplugDecoder(Decoder[SparkplugSettings]):
    stateful = True

    def __init__(self, settings: SparkplugSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        require("google.protobuf", "sparkplug")
        if settings.host_id:
            self.presence = Presence(f"{NAMESPACE}/STATE/{settings.host_id}", _host_state)
        self._asked: dict[str, float] = {}

    @classmethod
    def recognise(cls, message: Message) -> Mapping[str, Any] | None:
        return {} if message.topic.startswith(f"{NAMESPACE}/") else None

    def load(self) -> None:
        self._payloads = require("pointsmith_plugins.sparkplug.payload", "sparkplug")

    def decode(self, message: Message, decoding: Decoding) -> Any:
        if _STATE_TOPIC.fullmatch(message.topic):
            decoding.skip("Sparkplug hosts' states")
            return _NOTHING
        group, kind, node_id, device = _parts(message.topic)
        if kind.endswith("CMD"):
            decoding.skip("Sparkplug commands")
            return _NOTHING
        parse = partial(self._payloads.parse, largest=self.job.limits.message_size)
        node = Node(f"{group}/{node_id}", decoding, self.settings, parse)
        try:
            payload = node.parse(kind, device, message.payload)
            metrics = node.receive(kind, device, payload, message)
        finally:
            node.save()
            if node.needs_birth and self.settings.rebirth:
                self._ask_for_birth(f"{NAMESPACE}/{group}/NCMD/{node_id}", decoding)
        if metrics is None:
            return _NOTHING
        return {
            "type": kind,
            "group": group,
            "node": node_id,
            "device": device or None,
            "timestamp": payload.timestamp or None,
            "seq": payload.seq if payload.HasField("seq") else None,
            "metrics": metrics,
        }

    def _ask_for_birth(self, topic: str, decoding: Decoding) -> None:
        """By the real clock, so that a backlog gives no burst of requests."""
        if time.monotonic() - self._asked.get(topic, -math.inf) >= self.settings.rebirth_interval:
            if len(self._asked) >= _MOST_NODES_ASKED:
                self._asked.clear()
            self._asked[topic] = time.monotonic()
            decoding.reply(topic, self._payloads.rebirth_request(self.job.now() // 1000))


def _parts(topic: str) -> tuple[str, str, str, str]:
    found = _TOPIC.fullmatch(topic)
    if not found or found[2].startswith("D") != bool(found[4]):
        raise Reject(
            f"the topic {shorten(topic)!r} is not Sparkplug B's, which is {NAMESPACE}/GROUP/TYPE/NODE[/DEVICE]"
        )
    return found[1], found[2], found[3], found[4] or ""


def _host_state(online: bool, connected_at: int) -> bytes:
    return json.dumps({"online": online, "timestamp": connected_at // 1000}).encode()
