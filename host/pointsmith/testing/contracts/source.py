import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import pytest

from pointsmith.api.source import Source
from pointsmith.testing.contracts.numbers import expect
from pointsmith.testing.contracts.rig import Rig

_FIRST, _LAST = range(5), 5
"""The messages that wait for the first run, enough for three commits, and one that is sent after it."""

_EARLY = (
    "Move `run.positions` only in `advance`, let go of messages only in `acknowledge`, "
    "and in both only of `start` to `stop` of each batch."
)
_RESUME = "`read` must go on from `run.positions`, whether or not those messages were acknowledged."
_OWN_RUN = "Each run has a new source. Keep nothing in the class or the module: only `run.positions` lasts."
_SEQUENCES = (
    "That is what a transactional sink was left with. A later message must have a higher `sequence` "
    "than every earlier one of its `stream`."
)


class SourceContract:
    """Set `source_class`, and write the fixture `settings` and the method `send`."""

    source_class: ClassVar[type[Source[Any]]]
    exactly_once: ClassVar[bool] = True
    """False for a source with no position, which may repeat messages after a crash."""
    seconds: ClassVar[float] = 60
    """The longest that one run may take."""

    @pytest.fixture
    def settings(self) -> Mapping[str, Any]:
        """The source's block of a job file, without `type`, for a new and empty place."""
        raise NotImplementedError("Write a fixture `settings` in your subclass.")

    def send(self, payloads: Sequence[bytes]) -> None:
        """Adds messages to that place, in order, and returns when they can be read."""
        raise NotImplementedError("Write a method `send` in your subclass.")

    @pytest.fixture
    def _rig(self, settings: Mapping[str, Any], tmp_path_factory: pytest.TempPathFactory) -> Rig:
        return Rig(self.source_class, settings, tmp_path_factory.mktemp("contract"), self.seconds)

    def test_a_second_run_reads_only_what_is_new(self, _rig: Rig) -> None:
        self._start(_rig)
        expect(_rig.run(until=_FIRST[-1]), _FIRST, repeats=False, rule="A run must read each message once.")
        self._send([_LAST])
        _rig.run(until=_LAST)
        self._expect_all(_rig, repeats=_rig.job().source.overlaps, rule=_RESUME)

    def test_a_job_runs_twice_in_one_process(self, _rig: Rig) -> None:
        """As under `serve`, where most runs find nothing new."""
        self._start(_rig)
        _rig.run(until=_FIRST[-1])
        _rig.run(until=None)
        self._send([_LAST])
        _rig.run(until=_LAST)
        self._expect_all(_rig, repeats=_rig.job().source.overlaps, rule=_OWN_RUN)

    def test_nothing_is_acknowledged_before_the_sinks_flush(self, _rig: Rig) -> None:
        self._start(_rig)
        _rig.run(until=_FIRST[-1], fault="the commit fails")
        self._recover(_rig, _EARLY)

    def test_it_resumes_after_a_kill_before_the_commit(self, _rig: Rig) -> None:
        self._start(_rig)
        _rig.run_until_killed(_FIRST[-1], "killed before the commit")
        self._recover(_rig, _EARLY)

    def test_it_resumes_after_a_kill_before_the_acknowledgement(self, _rig: Rig) -> None:
        self._start(_rig)
        _rig.run_until_killed(_FIRST[-1], "killed before the acknowledgement")
        self._recover(_rig, _RESUME)

    def test_a_dry_run_takes_nothing(self, _rig: Rig) -> None:
        self._start(_rig)
        # A listener's dry run may well see none of what was sent before it.
        _rig.run(until=None, dry=True)
        self._recover(_rig, "With `run.dry`, a source must change nothing outside.")

    def _start(self, rig: Rig) -> None:
        if rig.job().source.listens:
            rig.run(until=None)  # A broker may keep messages only for those who have subscribed.
        self._send(_FIRST)

    def _recover(self, rig: Rig, rule: str) -> None:
        self._send([_LAST])
        rig.run(until=_LAST)
        self._expect_all(rig, repeats=not self.exactly_once, rule=rule)

    def _send(self, numbers: Iterable[int]) -> None:
        self.send([json.dumps({"number": number}).encode() for number in numbers])

    def _expect_all(self, rig: Rig, *, repeats: bool, rule: str) -> None:
        __tracebackhide__ = True
        expect(rig.in_store(), [*_FIRST, _LAST], repeats=repeats, rule=rule)
        expect(rig.in_sink(), [*_FIRST, _LAST], repeats=repeats, rule=_SEQUENCES)
