import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Event as StopEvent
from typing import Any, ClassVar, Literal

import pytest

from pointsmith.api.settings import JobContext
from pointsmith.api.sink import Replacement, Sink, SinkRun
from pointsmith.base.errors import Unavailable
from pointsmith.engine.report import Reporter
from pointsmith.engine.retry import Retry
from pointsmith.engine.run import RunOptions, run_job
from pointsmith.jobs.loader import describe_job
from pointsmith.records.batch import Records
from pointsmith.records.kinds import Event, Point, Property, Publication, Record, Row
from pointsmith.store.database import Store
from pointsmith.testing.contracts.numbers import expect

Build = Callable[[], Sink[Any]]

_START = datetime(2024, 5, 1, tzinfo=UTC)
_MARKS = "A transactional sink saves `records.marks()` with the data, and writes only `records.after(saved marks)`."
_OWN_RUN = "Each run has a new sink. Keep nothing of a run in the class or the module."
_SCRIPTS = {
    "point": "app.Time = input.Json.GetDate('time')\napp.WritePoint('number', input.Json['number'])",
    "row": "app.WriteRow('contract', {'number': input.Json['number']})",
    "message": "app.Publish('contract', input.Json['number'])",
}


class SinkContract:
    """Set `sink_class`, and write the fixture `settings` and the method `stored`."""

    sink_class: ClassVar[type[Sink[Any]]]
    kind: ClassVar[Literal["point", "row", "message"]] = "point"
    """What it is sent: points named `number`, rows of `contract` with a column `number`, or messages to `contract`."""
    replaces: ClassVar[bool] = False
    """Whether it swaps in the rows of a target with `mode: replace`."""
    seconds: ClassVar[float] = 60
    """The longest that it may take to come back after an outage."""

    @pytest.fixture
    def settings(self) -> Mapping[str, Any]:
        """The sink's block of a job file, without `type`, for a new and empty place."""
        raise NotImplementedError("Write a fixture `settings` in your subclass.")

    def stored(self) -> Iterable[float]:
        """The numbers at that place, repeats included, as another program would find them."""
        raise NotImplementedError("Write a method `stored` in your subclass.")

    def outage(self) -> AbstractContextManager[object]:
        """Optional: a context in which the place is down."""
        pytest.skip("the subclass has no `outage`")

    @pytest.fixture
    def _build(self, settings: Mapping[str, Any], tmp_path_factory: pytest.TempPathFactory) -> Build:
        folder = tmp_path_factory.mktemp("contract")
        checked = self.sink_class.settings_model.model_validate(settings, context={"folder": folder})
        return lambda: self.sink_class(checked, JobContext(name="contract", folder=folder))

    def test_records_are_stored_when_flush_returns(self, _build: Build) -> None:
        with _run(_build) as sink:
            for end in 3, 6:
                _commit(sink, self._records(range(end - 3, end)))
                rule = "The source is acknowledged after `flush`, and a kill may come before `finish` or `close`."
                expect(self.stored(), range(end), repeats=False, rule=rule)

    def test_a_second_run_adds_to_the_first(self, _build: Build) -> None:
        for numbers in range(3), (), range(3, 6):
            with _run(_build) as sink:
                _commit(sink, self._records(numbers))
        expect(self.stored(), range(6), repeats=False, rule="A run must keep what earlier runs wrote.")

    def test_a_job_runs_twice_in_one_process(self, _build: Build, tmp_path: Path) -> None:
        """In the real engine, as under `serve`."""
        (folder := tmp_path / "contract").mkdir()
        targets = {"contract": {"mode": "replace"}} if self.replaces and self.kind == "row" else {}
        blocks = {"source": {"type": "file", "path": "*.jsonl"}, "process": {"script": "parser.py"}, "sinks": []}
        (folder / "job.yaml").write_text(json.dumps(blocks | {"targets": targets}))
        (folder / "parser.py").write_text(_SCRIPTS[self.kind])
        described, settings = describe_job(folder), _build().settings
        for numbers in range(3), range(3, 6):
            lines = (json.dumps({"number": number, "time": _START.timestamp() + number}) for number in numbers)
            (folder / f"{numbers[0]}.jsonl").write_text("\n".join(lines) + "\n")
            job = described.build()
            job = replace(job, sinks={"contract": self.sink_class(settings, job.context)})
            summary = run_job(job, Store(folder / "store.duckdb"), RunOptions(workers=1), Reporter(), StopEvent())
            if summary.errors or summary.rejected:
                raise AssertionError(f"The run failed: {summary.errors or 'the sink refused records'}. {_OWN_RUN}")
        expect(self.stored(), range(6), repeats=False, rule=_OWN_RUN)

    def test_a_run_that_fails_before_its_flush_loses_nothing(self, _build: Build) -> None:
        with closing(_build()) as sink:
            sink.begin()
            _commit(sink, self._records(range(3)))
            list(sink.write(Records.of(self._records(range(3, 6)))) or ())
            sink.abort()
        with _run(_build) as sink:
            _commit(sink, self._records(range(3, 6)))
        rule = "`abort` keeps what was flushed, and marks are saved only with their records."
        expect(self.stored(), range(6), repeats=not sink.transactional, rule=rule)

    def test_records_that_come_again_after_a_crash(self, _build: Build) -> None:
        """A transactional sink drops them, and any other takes them without complaint."""
        # The commits of the second run need not end where those of the first did.
        for commits in [range(4)], [range(2), range(2, 6)], [range(4, 8), range(4, 8)]:
            with _run(_build) as sink:
                for numbers in commits:
                    _commit(sink, self._records(numbers))
        expect(self.stored(), range(8), repeats=not sink.transactional, rule=_MARKS)

    def test_streams_do_not_hide_each_other(self, _build: Build) -> None:
        for stream, numbers in ("a", range(3)), ("b", range(3, 6)), ("", range(6, 9)), ("", range(9, 12)):
            with _run(_build) as sink:
                _commit(sink, self._records(numbers, stream, first=numbers[0]))
        rule = "Each stream has a mark of its own, and records with no stream are never dropped."
        expect(self.stored(), range(12), repeats=False, rule=rule)

    def test_delete_removes_streams_and_their_marks(self, _build: Build) -> None:
        if not _build().can_delete:
            pytest.skip("the sink cannot delete")
        with _run(_build) as sink:
            _commit(sink, self._records(range(3), "a") + self._records(range(3, 6), "b"))
        for _ in range(2):
            with _run(_build) as sink:
                sink.delete(["a", "never written"])
                expect(self.stored(), range(3, 6), repeats=False, rule="`delete` durably removes just those streams.")
        with _run(_build) as sink:
            _commit(sink, self._records(range(3), "a"))
        expect(self.stored(), range(6), repeats=False, rule="`delete` removes the streams' marks too.")

    def test_a_replacement_swaps_the_records_of_its_messages(self, _build: Build) -> None:
        if not _build().stages_replacement:
            pytest.skip("the sink cannot replace records")
        replacement = Replacement({"a": range(2, 4), "never written": range(Replacement.END)}, is_latest=False)
        with _run(_build) as sink:
            _commit(sink, self._records(range(4), "a") + self._records(range(4, 7), "b", first=4))
        with _run(_build) as sink:
            if reason := sink.cannot_replace(replacement):
                raise AssertionError(f"It should find the records that it has just written: {reason}")
        before, after = list(range(7)), [0, 1, 4, 5, 6, 12]
        for old in before, after:
            with _run(_build, SinkRun(replacement=replacement)) as sink:
                _commit(sink, self._records([12], "a", first=10))
                expect(self.stored(), old, repeats=False, rule="A replacement shows nothing before `finish`.")
            expect(self.stored(), after, repeats=False, rule="It swaps just those messages, and may be repeated.")
        with _run(_build) as sink:
            _commit(sink, self._records([13], "a", first=10))
        rule = "A mark inside a range ends as the highest sequence that the replacement wrote there."
        expect(self.stored(), [*after, 13], repeats=False, rule=rule)

    def test_an_outage_is_waited_out(self, _build: Build) -> None:
        outage, records = self.outage(), self._records(range(3, 6))
        with _run(_build) as sink:
            _commit(sink, self._records(range(3)))
            with outage:
                _build()  # `check` builds a sink too, wherever it runs.
                try:
                    _commit(sink, records)
                except Unavailable:
                    pass
                else:
                    raise AssertionError("While it is down, `write` or `flush` must raise `Unavailable`.")
            Retry(self.seconds, StopEvent(), print)("The sink", lambda: _commit(sink, records))
        rule = "A sink that raises `Unavailable` drops what it has not flushed, and is given it again."
        expect(self.stored(), range(6), repeats=not sink.transactional, rule=rule)

    def test_every_kind_of_record_is_taken_or_refused(self, _build: Build) -> None:
        """An exception would stop the job for good at the first such record."""
        records: list[Record] = [
            Point(entity="contract", name="text", time=_START, value='é, "quoted"', tags={"a b": "c=d"}),
            Point(entity="contract", name="flag", time=_START, value=True),
            Point(entity="contract", name="missing", time=_START, value=None, quality=0),
            Property(entity="contract", type="device", time=_START, values={"model": "X1"}),
            Event(entity="contract", time=_START, text="two\nlines"),
            Row(table="other", values={"text": "a", "nested": {"list": [1, None]}}),
            Publication(topic="other", payload=b"\xff\n", key=b"\0", headers={"a b": "é\n"}),
        ]
        kinds = _build().kinds
        records = [record for record in records if record.kind in kinds]
        for number, record in enumerate(records):
            record.stream, record.sequence, record.message = "a", number, number
        with _run(_build) as sink:
            for refusal in sink.write(Records.of(records)) or ():
                if not (refusal.reason and refusal.record == records[refusal.record.message]):
                    raise AssertionError(f"A refusal needs a reason, and the record as `Records` gave it: {refusal}")
            sink.flush()

    def _records(self, numbers: Iterable[int], stream: str = "a", first: int = 0) -> list[Record]:
        """A message for each. The number `first` has the sequence 0."""
        records: list[Record] = []
        for number in numbers:
            place: dict[str, Any] = {"stream": stream, "sequence": number - first, "message": number}
            time = _START + timedelta(seconds=number)
            by_kind: dict[str, Record] = {
                "point": Point(entity="contract", name="number", time=time, value=number, **place),
                "row": Row(table="contract", values={"number": number}, **place),
                "message": Publication(topic="contract", payload=b"%d" % number, **place),
            }
            records.append(by_kind[self.kind])
        return records


@contextmanager
def _run(build: Build, run: SinkRun | None = None) -> Iterator[Sink[Any]]:
    with closing(build()) as sink:
        sink.run = run or sink.run
        sink.begin()
        yield sink
        sink.finish()


def _commit(sink: Sink[Any], records: list[Record]) -> None:
    if records:
        for refusal in sink.write(Records.of(records)) or ():
            raise AssertionError(f"refused {refusal.record}: {refusal.reason}. Refuse only what can never be taken.")
        sink.flush()
