import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pytest

from pointsmith.api.message import Batch
from pointsmith.api.transform import Transform
from pointsmith.base.times import to_datetime
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.engine.ticks import tick
from pointsmith.engine.transforms import Transformer
from pointsmith.jobs.job import Processing
from pointsmith.jobs.loader import load_processing
from pointsmith.journal.memory import Memory, apply_changes
from pointsmith.records.batch import Records
from pointsmith.records.kinds import GOOD, Point

Arrived = tuple[int, Sequence[Point]]
"""A message's arrival time, and its points."""

_START, _SECOND = 1_600_000_000_000_000, 1_000_000


class TransformRig:
    """Gives points to a job's transforms as a run would, with no source, worker or sink."""

    def __init__(self, job: Processing, saved: Memory | None = None) -> None:
        self.saved: Memory = saved or {}
        self.points: list[Point] = []
        self.skipped: dict[str, int] = {}
        self.warnings: list[str] = []
        self._job, self._first = job, 0
        self.restart()

    def restart(self) -> None:
        self.transformer = Transformer(self._job, self.saved, warn=self.warnings.append)

    def step(self, messages: Sequence[Arrived]) -> None:
        batch = Batch(payloads=[b""] * len(messages), origin="test", times=[arrival for arrival, _ in messages])
        numbered = enumerate(messages, self._first)
        self._apply(batch, [replace(point, message=number) for number, (_, points) in numbered for point in points])

    def tick(self, now: int, *, is_end: bool = False) -> None:
        self._apply(tick(now, end=now if is_end else None), [])

    def _apply(self, batch: Batch, points: list[Point]) -> None:
        task = Task([Span(batch, 0, len(batch), batch.times)], self._first)
        outcome = self.transformer.apply(Outcome(task, Records.of(points), []))
        self._first += len(task)
        apply_changes(self.saved, outcome.state)
        self.points += [record for record in outcome.records if isinstance(record, Point)]
        for _, reason, count in outcome.skips:
            self.skipped[reason] = self.skipped.get(reason, 0) + count


class TransformContract:
    """Set `transform_class`, and write the fixture `settings`."""

    transform_class: ClassVar[type[Transform[Any]]]

    @pytest.fixture
    def settings(self) -> Mapping[str, Any]:
        """The transform's block of a job file, without `type`."""
        return {}

    def messages(self) -> list[Arrived]:
        """By default, ten minutes of `level` and `count` from two entities, with gaps and some late points."""
        chance, arrival, messages = random.Random(1), _START, list[Arrived]()
        for number in range(60):
            arrival += chance.choice([1, 1, 2, 5, 7, 90]) * _SECOND
            time = to_datetime(arrival - chance.choice([0, 0, 0, 0, 3, 100]) * _SECOND)
            entity, values = chance.choice("ab"), {"level": chance.randrange(50) / 10, "count": number}
            messages.append((arrival, [Point(entity=entity, name=n, time=time, value=v) for n, v in values.items()]))
        return messages

    @pytest.fixture
    def _job(self, settings: Mapping[str, Any]) -> Processing:
        job = load_processing({"process": {"type": "skip"}})
        model = self.transform_class.settings_model.model_validate(settings)
        return replace(job, transforms=[(self.transform_class.__name__, self.transform_class(model, job.context))])

    def test_it_acts_on_these_messages(self, _job: Processing) -> None:
        given = [(point, point.replaces) for _, points in self.messages() for point in points]
        assert self._results(_job) != given, "The other tests show nothing. Change `settings`, or write `messages`."

    @pytest.mark.parametrize("size", [1, 7])
    def test_its_points_do_not_depend_on_where_steps_end(self, _job: Processing, size: int) -> None:
        rule = "Go by each point's own `clock` and `arrival`, and by `step.clock` only for what is due after them."
        assert self._results(_job, size) == self._results(_job), rule

    def test_it_goes_on_from_its_saved_state(self, _job: Processing) -> None:
        rule = "Keep all that lasts in `state`, as JSON values or bytes, and assign a value again after changing it."
        assert self._results(_job, 3, restarts=True) == self._results(_job), rule

    def test_time_has_the_same_effect_with_and_without_messages(self, _job: Processing) -> None:
        rule = "Do what is due before taking a point whose `clock` is past it, and date it by its due time."
        with_ticks, without = self._results(_job, 1, ticks=True), self._results(_job)
        assert sorted(with_ticks, key=repr) == sorted(without, key=repr), rule

    def test_it_takes_any_point(self, _job: Processing) -> None:
        model = self.messages()[0][1][0]
        values: list[Any] = ["text", "", True, 2**80, 1.7e308, -1.7e308, 0]
        points = [replace(model, value=value) for value in values]
        points += [replace(model, value=value, quality=0, tags={"a\n": "é"}) for value in (None, 1.0)]
        points += [replace(model, time=model.time.replace(year=year), quality=GOOD) for year in (1, 1970, 2099, 9999)]
        rig = TransformRig(_job)
        for given in [], points, points[::-1]:
            rig.step([(_START, given)])
            rig.restart()
        self._end(rig, _START)

    def _results(self, job: Processing, size: int = 10**6, *, restarts: bool = False, ticks: bool = False) -> list[Any]:
        rig, messages = TransformRig(job), self.messages()
        for start in range(0, len(messages), size):
            if ticks and (due := rig.transformer.due) is not None and due <= messages[start][0]:
                rig.tick(due)
            rig.step(messages[start : start + size])
            if restarts:
                rig.restart()
        self._end(rig, messages[-1][0])
        return [(point, point.replaces) for point in rig.points]

    def _end(self, rig: TransformRig, last_arrival: int) -> None:
        rig.tick(now := last_arrival + 86_400 * _SECOND, is_end=True)
        due = rig.transformer.due
        assert due is None or due > now, "`due` must move past the clock, or the job would get steps without end."
