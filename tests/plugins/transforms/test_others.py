"""`rate`, `deadband` and `silence`, and the contract of all four."""

from datetime import UTC, datetime

import pytest

from pointsmith import JobError
from pointsmith.testing.contracts import TransformContract
from pointsmith_plugins.transforms.deadband import Deadband
from pointsmith_plugins.transforms.rate import Rate
from pointsmith_plugins.transforms.silence import Silence
from pointsmith_plugins.transforms.window import Window
from tests.support.transforms import Transforms

FUTURE = datetime(2099, 1, 1, tzinfo=UTC)


def contract(transform, **given):
    class Contract(TransformContract):
        transform_class = transform

        @pytest.fixture
        def settings(self):
            return given

    return Contract


TestWindow = contract(Window, every="20s", grace=2, revise_for=70, functions=["sum", "first", "last", "count"])
TestWeighted = contract(Window, every="20s", grace=2, functions="time_weighted_mean", keep_input=False)
TestRate = contract(Rate)
TestDeadband = contract(Deadband, change=2, heartbeat="1m")
TestSilence = contract(Silence, after="10s")


def test_a_counter_that_falls_has_been_reset():
    rig = Transforms({"type": "rate", "per": "1m"}).send((0, 100), (30, 110), (90, 4), (120, 4))
    assert rig.written("v.rate") == [(30, 20), (90, 4), (120, 0)]


def test_a_rate_passes_over_text_bad_quality_old_points_and_a_wrong_clock():
    rig = Transforms({"type": "rate"}).send((10, 10), (11, "x"), (5, 3), (10, 11)).send((12, 0), quality=0)
    rig.send((FUTURE, 12), arrival=13).send((20, 30))
    assert rig.written("v.rate") == [(20, 2)]
    assert rig.skipped == {"points for a rate that are no newer than their series' latest": 2}


def kept(*values, **settings):
    rig = Transforms({"type": "deadband", **settings}).send(*enumerate(values))
    return [value for _, value in rig.written("v")]


def test_a_deadband_measures_from_the_last_value_that_was_kept():
    assert kept(10, 10.25, 10.5, 10.75, 10.5, 10, change=0.5) == [10, 10.75, 10]
    assert kept(-200, -203, -205, 0, 0, 0.001, change="2%") == [-200, -205, 0, 0.001]
    assert kept(1, 1.0, 2, 2) == [1, 2]


def test_any_change_of_text_or_of_a_boolean_is_kept():
    assert kept("on", "on", "off", True, True, False, 0, change=5) == ["on", "off", True, False, 0]


def test_a_heartbeat_a_change_of_quality_and_an_old_point_are_kept():
    rig = Transforms({"type": "deadband", "change": 1, "heartbeat": 10}).send((0, 5), (9, 5), (10, 5), (3, 5))
    rig.send((11, None), (12, None), quality=0).send((13, 5), (14, 5)).send((FUTURE, 5), arrival=15).send((16, 5))
    assert [time for time, _ in rig.written("v")][:-1] == [0, 10, 3, 11, 13]
    assert rig.skipped == {"points within their deadband": 4}


def test_a_revision_passes_a_deadband():
    rig = Transforms({"type": "window", "every": "1m", "keep_input": False}, {"type": "deadband", "change": 100})
    assert rig.send((1, 1), (70, 1)).send((2, 3), arrival=71).end().stored("v.mean_1m") == {0: 2}


@pytest.mark.parametrize("change", [-1, "a lot", "nan", "2 %%"])
def test_a_wrong_change_is_named(change):
    with pytest.raises(JobError, match="a percentage"):
        kept(change=change)


def test_silence_is_true_once_at_its_due_time_and_false_at_the_next_message():
    rig = Transforms({"type": "silence", "after": "1m"}).send((0, 1), (50, 1)).send((100, 1), entity="b")
    assert rig.until(109).written("silent") == []
    rig.until(111).until(150).send((0, "any point, of any time"), quality=0, arrival=155)
    assert (rig.written("silent"), rig.written("silent", "b")) == ([(110, True), (155, False)], [])


def test_silence_hears_what_earlier_transforms_drop_and_not_what_they_write():
    window, deadband = {"type": "window", "every": "1h", "keep_input": False}, {"type": "deadband"}
    rig = Transforms(deadband, window, {"type": "silence", "after": "1m"})
    assert rig.send(*((time, 1) for time in range(0, 300, 30))).end().written("silent") == [(330, True)]


def test_a_changed_silence_keeps_its_entities_but_those_that_it_no_longer_takes():
    first = Transforms({"type": "silence", "after": "1m"}).send((0, 1)).send((0, 1), entity="b")
    rig = Transforms({"type": "silence", "after": "2m", "entities": "a"}, saved=first.saved).end()
    assert (rig.written("silent"), rig.written("silent", "b")) == ([(120, True)], [])


def test_a_point_that_is_hours_ahead_costs_no_other_its_rate():
    rig = Transforms({"type": "rate"}).send((0, 0)).send((8 * 3600, 5), arrival=5).send((10, 10), (30_000, 30_000))
    assert (rig.written("v.rate"), rig.skipped) == ([(10, 1), (30_000, 1)], {})


def test_a_clock_that_is_about_a_minute_ahead_is_one_series():
    rig = Transforms({"type": "rate"}, {"type": "deadband", "names": "v"})
    for time, value, lead in (0, 0, 59), (10, 10, 61), (20, 0, 59), (30, 10, 61):
        rig.send((time, value), arrival=time - lead)
    assert (rig.written("v.rate"), len(rig.written("v"))) == ([(10, 1), (20, 0), (30, 1)], 4)


def test_a_deadband_drops_again_what_an_overlapping_poll_repeats_but_keeps_a_correction():
    poll = (0, 5), (1, 5), (2, 9), (3, 9), (4, 1)
    rig = Transforms({"type": "deadband"}, on_duplicate="replace").send(*poll, arrival=5)
    rig.restart()
    assert rig.send(*poll, (3, 7), arrival=6).written("v") == [(0, 5), (2, 9), (4, 1), (3, 7)]
