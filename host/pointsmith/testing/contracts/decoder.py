"""What every decoder must do, tested in this process."""

import json
import pickle
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any

import pytest

from pointsmith.api.decoder import Several
from pointsmith.api.message import Message
from pointsmith.base.errors import Reject
from pointsmith.base.exact_json import to_json
from pointsmith.engine.fetching import Fetcher
from pointsmith.jobs.loader import load_processing
from pointsmith.journal.memory import apply_changes
from pointsmith.records.output import Output
from pointsmith.worker.decoders import Decoders
from pointsmith.worker.wire import SavedState

Decode = str | Mapping[str, Any]


class DecoderRig:
    """Runs a block's `decode` as a worker does, but in this process and with no sandbox."""

    def __init__(self, decode: Decode, **job: Any) -> None:
        """`job` has other settings of a job file. Paths start at the current folder."""
        self._plan = load_processing({"name": "test", "process": {"type": "skip", "decode": decode}, **job}).plan()
        self._fetcher, self._output = Fetcher(), Output()
        self._saved: SavedState = {}
        self.replies: list[str] = []
        """The topics of the decoder's replies so far."""
        self._start()

    def decode(self, message: Message) -> Any:
        """Its data, with a list for `Several`. It raises what the decoder does."""
        self._output.message += 1
        try:
            data = self._decode(message)
            return list(data.values) if type(data) is Several else data
        finally:
            self.replies += [topic for topic, _ in self._decoders.report()["replies"]]

    def restart(self) -> None:
        """Commits, and goes on with a new copy of the decoder."""
        apply_changes(self._saved, self._decoders.save())
        self._start()

    def _start(self) -> None:
        plan = pickle.loads(pickle.dumps(self._plan.for_worker()))
        self._decoders = Decoders(plan, self._saved, self._output, self._ask)
        self._decode = self._decoders.decode_of(plan.blocks[0])

    def _ask(self, name: str, key: str) -> dict[str, str]:
        return {"text": self._fetcher.get(name, self._plan.decoders[name], key, Event())}


class DecoderContract:
    """Subclass it as `TestName`, with the fixtures `decode` and `messages`."""

    mutations = 300

    @pytest.fixture
    def decode(self) -> Decode:
        """The `decode` of a process block."""
        raise NotImplementedError

    @pytest.fixture
    def messages(self) -> Sequence[Message]:
        """Valid ones, in order."""
        raise NotImplementedError

    def test_it_gives_json_like_data(self, decode: Decode, messages: Sequence[Message]) -> None:
        rig = DecoderRig(decode)
        for message in messages:
            json.loads(to_json(rig.decode(message)))

    def test_a_restart_changes_nothing(self, decode: Decode, messages: Sequence[Message]) -> None:
        steady, restarted = DecoderRig(decode), DecoderRig(decode)
        for message in messages:
            assert repr(restarted.decode(message)) == repr(steady.decode(message))
            restarted.restart()

    def test_damage_gives_data_or_a_reject_with_a_reason(self, decode: Decode, messages: Sequence[Message]) -> None:
        rig, chance = DecoderRig(decode), random.Random(1)
        for _ in range(self.mutations):
            damaged = chance.randrange(len(messages))
            for number, message in enumerate(messages):
                with suppress(Reject):
                    payload = _mutated(message.payload, chance) if number == damaged else message.payload
                    to_json(rig.decode(replace(message, payload=payload)))
        rig.restart()  # Its state can still be saved.


def _mutated(payload: bytes, chance: random.Random) -> bytes:
    at, noise = chance.randrange(len(payload) + 1), chance.randbytes(chance.choice((1, 1, 2, 8)))
    head, tail = payload[:at], payload[at:]
    return chance.choice((head, head + tail[1:], head + noise + tail, head + noise + tail[len(noise) :]))
