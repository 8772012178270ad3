import random
from datetime import UTC, datetime
from functools import reduce
from operator import add

import pytest

from pointsmith import JobError, Point
from pointsmith.base.pages import Pages
from pointsmith.base.times import to_micros
from pointsmith_plugins.transforms.window import Window
from tests.support.transforms import ZERO, Transforms, at

ALL = ["count", "sum", "mean", "min", "max", "first", "last", "time_weighted_mean"]
LATE = "points that came too late for their window (see revise_for and max_windows)"
FUTURE, EPOCH = datetime(2099, 1, 1, tzinfo=UTC), datetime(1970, 1, 1, tzinfo=UTC)


def window(functions="sum", every="1m", *, job=None, saved=None, **settings):
    return Transforms({"type": "window", "every": every, "functions": functions, **settings}, saved=saved, **job or {})


def test_each_function_is_written_at_the_windows_start_with_its_tags():
    rig = window(ALL).send((15, 4), (0, 2.5), (45, 1), (60, 100), (70, 100), arrival=70, tags={"line": "1"})
    results = [point for point in rig.points if point.name != "v"]
    assert {point.name: point.value for point in results} == {
        "v.count_1m": 3,
        "v.sum_1m": 7.5,
        "v.mean_1m": 2.5,
        "v.min_1m": 1,
        "v.max_1m": 4,
        "v.first_1m": 2.5,
        "v.last_1m": 1,
        "v.time_weighted_mean_1m": (2.5 * 15 + 4 * 30 + 1 * 15) / 60,
    }
    assert all((point.time, point.tags) == (ZERO, {"line": "1"}) for point in results)
    assert [type(point.value) for point in results] == [int, *[float] * 7]


def test_a_window_closes_when_its_series_passes_its_end_and_grace():
    rig = window().send((10, 1), (69.9, 2)).send((100, 5), entity="b", arrival=70)
    assert rig.written("v.sum_1m") == []
    assert rig.send((70, 3)).written("v.sum_1m") == [(0, 1)]


def test_a_window_closes_when_its_series_falls_silent():
    rig = window().send((10, 1))
    assert rig.until(79.9).written("v.sum_1m") == []
    assert rig.send((80, 1), entity="b").written("v.sum_1m") == [(0, 1)]


def test_a_finite_run_closes_only_the_windows_that_have_ended():
    rig = window().send((50, 1), (61, 2)).until(65, is_end=True)
    assert rig.written("v.sum_1m") == [(0, 1)]
    rig.restart()
    assert rig.send((66, 3)).end().written("v.sum_1m") == [(0, 1), (60, 5)]


def test_points_after_a_silent_close_give_one_revision():
    rig = window().send((1, 1)).until(100).send((2, 1), (3, 1), (4, 1), arrival=101).end()
    assert rig.written("v.sum_1m") == [(0, 1), (0, 4)]
    assert rig.stored("v.sum_1m") == {0: 4}


def test_a_late_point_revises_at_once_and_a_later_one_is_counted_and_reported():
    rig = window(revise_for="5m").send((10, 1), (369, 0)).send((20, 2), (130, 7), arrival=370)
    assert rig.stored("v.sum_1m") == {0: 3, 120: 7}
    rig.send((370, 0)).send((30, 50), (31, 50), arrival=371)
    assert rig.stored("v.sum_1m") == {0: 3, 120: 7}
    assert (rig.skipped, rig.warnings) == ({LATE: 2}, [f"The transform 'window' has skipped {LATE}."])
    assert (31, 50) in rig.written("v")


def test_text_nulls_and_bad_quality_are_left_out_and_booleans_count():
    rig = window(["count", "mean"]).send((1, True), (2, False), (3, "12"), (61, "off"))
    rig.send((62, None), (63, 99.0), quality=0).send((4, 99.0), quality=64, arrival=64).end()
    assert (rig.written("v.count_1m"), rig.written("v.mean_1m")) == ([(0, 2)], [(0, 0.5)])


def test_without_its_input_only_text_and_other_names_pass():
    rig = window(keep_input=False, names="v").send((1, 1), (2, "on")).send((3, None), quality=0)
    rig.send((4, 7), name="other").end()
    assert [(point.name, point.value) for point in rig.points] == [("v", "on"), ("other", 7), ("v.sum_1m", 1)]


def test_only_star_and_question_mark_are_wildcards():
    rig = window(names=["amps[0]", "t_?%"], entities="p*")
    for entity, name in ("p1", "amps[0]"), ("p1", "amps0"), ("p1", "t_1%"), ("p1", "tx1%"), ("q", "amps[0]"):
        rig.send((1, 1), entity=entity, name=name)
    assert {(p.entity, p.name) for p in rig.end().points[5:]} == {("p1", "amps[0].sum_1m"), ("p1", "t_1%.sum_1m")}


def test_a_point_from_2099_harms_neither_its_series_nor_another():
    rig = window().send((10, 1)).send((10, 5), entity="b").send((FUTURE, 1000), arrival=11)
    rig.restart()
    rig.send((12, 2), (70, 4)).send((20, 5), entity="b", arrival=70).end()
    assert rig.stored("v.sum_1m") == {0: 3, 60: 4, (FUTURE - ZERO).total_seconds(): 1000}
    assert (rig.stored("v.sum_1m", "b"), rig.skipped) == ({0: 10}, {})


@pytest.mark.parametrize("start", [FUTURE, EPOCH], ids=["2099", "1970"])
def test_a_device_whose_clock_is_always_wrong_gets_its_windows_in_bounded_state(start):
    rig, offset = window(revise_for="2m"), (start - ZERO).total_seconds()
    for minute in range(30):
        rig.send((offset + 60 * minute, minute), arrival=60 * minute)
    assert rig.stored("v.sum_1m") == {offset + 60 * minute: minute for minute in range(28)}
    assert sum(map(len, rig.saved["transforms"].values())) < 2000


def test_a_device_that_falls_back_to_1970_is_counted_until_it_recovers():
    rig = window().send((10, 1)).send((EPOCH, 5), arrival=11).send((12, 2)).end()
    assert (rig.stored("v.sum_1m"), rig.skipped) == ({0: 3}, {LATE: 1})


@pytest.mark.parametrize(("month", "day", "hours"), [(10, 27, 25), (3, 31, 23)])
def test_a_day_follows_the_jobs_zone(month, day, hours):
    midnight = (datetime(2024, month, day, tzinfo=UTC) - ZERO).total_seconds() - 3600 * (2 if hours == 25 else 1)
    rig = window("count", "1d", job={"timezone": "Europe/Berlin"})
    rig.send(*((midnight + 3600 * hour, 1) for hour in range(-1, hours + 1))).end()
    assert rig.stored("v.count_1d") == {midnight - 86400: 1, midnight: hours, midnight + 3600 * hours: 1}


def test_weeks_start_on_monday_and_names_take_the_largest_whole_unit():
    assert window(every="7d").send((0, 1)).end().written("v.sum_7d") == [(-4 * 86400, 1)]
    assert window(every=90).send((100, 1)).end().written("v.sum_90s") == [(90, 1)]
    assert window(every="0.1s").send((0.25, 1)).end().written("v.sum_100ms") == [(0.2, 1)]


def test_a_time_weighted_mean_starts_with_the_value_before_and_follows_its_revision():
    rig = window("time_weighted_mean").send((30, 10), (90, 20), (200, 0))
    assert rig.stored("v.time_weighted_mean_1m") == {0: 10, 60: 15}
    rig.restart()
    assert rig.send((45, 40), arrival=201).stored("v.time_weighted_mean_1m") == {0: 25, 60: 30}


def test_a_long_window_that_needs_its_points_saves_only_the_new_ones():
    rig = window("time_weighted_mean", "1d").send(*((second, second % 2) for second in range(20_000)))
    before = dict(rig.saved["transforms"])
    rig.send((20_000, 0))
    assert sum(len(text) for key, text in rig.saved["transforms"].items() if key not in before) < 1000
    assert rig.end().written("v.time_weighted_mean_1d") == [(0, 10_000 / 86_400)]


def test_when_duplicates_replace_each_other_a_window_counts_them_once():
    rig = window(job={"on_duplicate": "replace"}).send((1, 1), (2, 2), (80, 0))
    rig.send((1, 1), (2, 2), (80, 0), arrival=81).send((2, 5), arrival=82)
    assert rig.written("v.sum_1m") == [(0, 3), (0, 6)]


def test_a_window_over_windows_follows_their_revisions():
    minutes = {"type": "window", "every": "1m", "functions": "max"}
    rig = Transforms(minutes, {"type": "window", "every": "1h", "functions": "sum", "names": "*.max_1m"})
    rig.send((1, 1), (61, 2), (130, 4)).send((2, 10), arrival=131).end()
    assert rig.stored("v.max_1m.sum_1h") == {0: 16}


def test_a_sum_that_overflows_is_counted():
    rig = window(["sum", "max"]).send((1, 1.7e308), (2, 1.7e308)).end()
    assert (rig.written("v.sum_1m"), rig.written("v.max_1m")) == ([], [(0, 1.7e308)])
    assert rig.skipped == {"values that are NaN or infinite": 1}


def test_series_past_the_limit_pass_as_they_are():
    rig = window(max_series=1, keep_input=False).send((1, 1)).send((2, 2), entity="b").end()
    assert [(point.entity, point.name) for point in rig.points] == [("b", "v"), ("a", "v.sum_1m")]
    assert "max_series (1)" in rig.warnings[0]


def test_past_the_limit_of_windows_the_oldest_are_final_and_never_overwritten():
    rig = window(max_windows=5).send(*((60 * minute + 30, 1) for minute in range(20)))
    for again in rig, window(saved=rig.saved):
        again.send((1, 100), (17 * 60, 100), arrival=1200)
        assert again.skipped == {LATE: 1}
    assert rig.stored("v.sum_1m") == {60 * minute: 1 for minute in range(19)} | {17 * 60: 101}


def test_open_windows_outlast_a_change_of_functions_and_of_the_other_transforms():
    first = Transforms(
        {"type": "window", "every": "1m", "names": "x"}, {"type": "window", "every": "1m", "names": "v"}
    ).send((1, 1), (2, 3))
    rig = window(["mean"], names="v", saved=first.saved).send((3, 5))
    rig = window(["max", "mean", "time_weighted_mean"], grace=1, saved=rig.saved).send((4, 3)).end()
    assert {point.name: point.value for point in rig.points[1:]} == {"v.max_1m": 5, "v.mean_1m": 3}
    assert rig.warnings == []


def test_another_length_drops_the_state_and_says_so():
    rig = window(every="5m", saved=window().send((1, 1)).saved).send((2, 2)).end()
    assert rig.written("v.sum_5m") == [(0, 2)]
    assert rig.warnings == ["The transform 'window' was removed or redefined, so its state is dropped."]
    assert Transforms(saved=rig.saved).send((3, 1)).saved == {"transforms": {}}


@pytest.mark.parametrize(
    ("settings", "said"), [({"every": 0}, "every"), ({"functions": "avg"}, "mean"), ({"functions": []}, "functions")]
)
def test_wrong_settings_are_named(settings, said):
    with pytest.raises(JobError, match=said):
        window(**settings)


@pytest.mark.parametrize("restarts", [False, True])
def test_points_that_are_hours_ahead_cost_only_themselves(restarts):
    rig, hour = window(every="10m", revise_for="10m").send((0, 1)), 3600
    rig.send((2 * hour, 100), (8 * hour, 100), arrival=1)
    for time in range(600, 9 * hour, 600):
        if restarts:
            rig.restart()
        rig.send((time, 1))
    assert rig.end().stored("v.sum_10m") == dict.fromkeys(range(0, 9 * hour, 600), 1) | {2 * hour: 101, 8 * hour: 101}
    assert rig.skipped == {}


@pytest.mark.parametrize("lead", [70, 7200])
def test_a_clock_that_is_always_ahead_gets_its_windows_in_bounded_state_despite_2099(lead):
    rig = window(revise_for="2m").send((FUTURE, 1), arrival=-lead)
    for time in range(0, 1800, 30):
        rig.send((time, 1), arrival=time - lead)
    assert [rig.end().stored("v.sum_1m")[time] for time in range(0, 1800, 60)] == [2] * 30
    assert sum(map(len, rig.saved["transforms"].values())) < 2000


@pytest.mark.parametrize("seed", range(6))
def test_series_that_just_go_on_get_the_same_results_the_quick_way(seed, monkeypatch):
    chance, clock, steps = random.Random(seed), -60 * 365 * 86400 if seed > 3 else 0, []
    for _ in range(40):
        steps.append([])
        for _ in range(chance.choice([1, 5, 40])):
            clock += chance.choice([0, 1, 5, 20] * 10 + [69, 70, 200])
            time = clock + chance.choice([0] * 150 + [-5, -100, -1000, 59, 300 * (seed % 2)])
            arrival = clock - chance.choice([0] * 20 + [30])
            fields = {"entity": chance.choice("aab"), "time": at(time), "value": chance.random()}
            steps[-1].append((to_micros(at(arrival)), [Point(name=name, **fields) for name in "vw"]))
    taken, take_summed = [], Window._take_summed

    def counted(self, step, series, points, at, stop, *rest):
        taken.append(stop - at)
        take_summed(self, step, series, points, at, stop, *rest)

    def results(large_step):
        monkeypatch.setattr(Window, "_take_summed", counted)
        monkeypatch.setattr("pointsmith_plugins.transforms.window._LARGE_STEP", large_step)
        rig = window(ALL[:-1], revise_for="10m", grace=[10, 0, 90][seed % 3])
        for number, messages in enumerate(steps):
            rig.step(messages)
            if number % 7 == 0:
                rig.restart()
        return [(point, point.replaces, point.message) for point in rig.end().points], rig.skipped

    assert results(1) == results(1000)
    assert sum(taken) > 50


def test_a_long_run_is_rounded_as_if_its_points_had_come_one_by_one():
    chance = random.Random(1)
    values = [chance.uniform(-1, 1) * 10 ** chance.randrange(12) for _ in range(40_001)]
    readings = [(number / 1000, value) for number, value in enumerate(values)]
    rig = window().send(readings[0]).send(*readings[1:]).end()
    assert rig.written("v.sum_1m") == [(0, reduce(add, values))]


@pytest.mark.parametrize("limit", [50, 150])
def test_large_steps_keep_to_the_limit_of_windows_and_give_up_no_more(limit):
    rig = window(max_windows=limit)
    for first in range(0, 3600, 1200):
        rig.send(*((10 * number, 1) for number in range(first, first + 1200)))
        assert len(Pages(rig.saved["transforms"], "0.")) <= limit + 1
    rig.send((33_600, 1), arrival=36_000)
    assert rig.end().stored("v.sum_1m") == dict.fromkeys(range(0, 36_000, 60), 6) | {33_600: 7}


def test_windows_that_wait_to_be_forgotten_take_no_room_from_those_that_can_be_revised():
    rig = window(max_windows=66)
    for minute in range(200):
        rig.send((60 * minute, 1), *([(60 * (minute - 60), 1)] if minute >= 60 else ()), arrival=60 * minute)
    assert rig.skipped == {}
