"""The contract tests pass for a right source and sink, and fail for each mistake."""

from contextlib import contextmanager

import pytest

from pointsmith import JobContext
from pointsmith.testing.contracts import SinkContract, SourceContract
from pointsmith.testing.contracts.rig import Rig
from tests.host.registry import wrong


class Folder:
    @pytest.fixture
    def settings(self, tmp_path):
        self.folder = tmp_path
        return {"folder": tmp_path}


@pytest.mark.slow
class TestSpool(Folder, SourceContract):
    source_class = wrong.Spool
    sent = 0

    def send(self, payloads):
        for payload in payloads:
            (self.folder / str(self.sent)).write_bytes(payload)
            self.sent += 1


class TestJournal(Folder, SinkContract):
    sink_class = wrong.Journal

    def stored(self):
        return [value for _, value in wrong.Journal.saved(self.folder)["points"]]

    @contextmanager
    def outage(self):
        (self.folder / "down").touch()
        yield
        (self.folder / "down").unlink()


def run_on_source(source, test, tmp_path_factory, seconds=60):
    contract = TestSpool()
    contract.folder = tmp_path_factory.mktemp("spool")
    getattr(contract, test)(Rig(source, {"folder": contract.folder}, tmp_path_factory.mktemp("rig"), seconds))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "test", "complaint"),
    [
        (wrong.AcknowledgesOnReading, "nothing_is_acknowledged_before_the_sinks_flush", r"lost \[2, 3, 4\]"),
        (wrong.AcknowledgesOnReading, "a_dry_run_takes_nothing", r"lost \[0, .*run.dry"),
        (wrong.AdvancesPastTheWholeBatch, "it_resumes_after_a_kill_before_the_commit", r"lost \[2, 3, 4\]"),
        (wrong.TrustsItsAcknowledgements, "it_resumes_after_a_kill_before_the_acknowledgement", r"repeated \[2, 3"),
        (wrong.RemembersNothing, "a_second_run_reads_only_what_is_new", r"repeated \[0, "),
        (wrong.CountsFromZeroEachRun, "a_second_run_reads_only_what_is_new", r"lost \[5\].*transactional sink"),
    ],
)
def test_a_wrong_source_fails(source, test, complaint, tmp_path_factory):
    with pytest.raises(AssertionError, match=complaint):
        run_on_source(source, f"test_{test}", tmp_path_factory)


@pytest.mark.slow
def test_a_listener_that_cannot_be_stopped_fails_and_does_not_hang(tmp_path_factory):
    source = wrong.NeverYieldsWhileWaiting
    with pytest.raises(AssertionError, match="must yield None"):
        run_on_source(source, "test_a_second_run_reads_only_what_is_new", tmp_path_factory, seconds=1)
    source.released.set()


@pytest.mark.parametrize(
    ("sink", "test", "complaint"),
    [
        (wrong.SavesOnlyAtTheEnd, "records_are_stored_when_flush_returns", r"lost \[0, 1, 2\]"),
        (wrong.StartsAfresh, "a_second_run_adds_to_the_first", r"lost \[0, 1, 2\]"),
        (wrong.SavesMarksBeforeTheData, "a_run_that_fails_before_its_flush_loses_nothing", r"lost \[3, 4, 5\]"),
        (wrong.IgnoresItsMarks, "records_that_come_again_after_a_crash", r"repeated \[0, "),
        (wrong.HasOneMarkForAllStreams, "streams_do_not_hide_each_other", r"lost \[3, 4, 5\]"),
        (wrong.KeepsMarksOfWhatItDeleted, "delete_removes_streams_and_their_marks", r"lost \[0, 1, 2\].*marks too"),
        (wrong.HidesAnOutage, "an_outage_is_waited_out", "must raise `Unavailable`"),
        (wrong.RefusesInAnOutage, "an_outage_is_waited_out", "Refuse only what can never be taken"),
        (wrong.KnowsOnlyPoints, "every_kind_of_record_is_taken_or_refused", "no attribute 'value'"),
    ],
)
def test_a_wrong_sink_fails(sink, test, complaint, tmp_path):
    contract = TestJournal()
    contract.folder = tmp_path
    with pytest.raises((AssertionError, AttributeError), match=complaint):
        getattr(contract, f"test_{test}")(
            lambda: sink(wrong.Place(folder=tmp_path), JobContext(name="job", folder=tmp_path))
        )
