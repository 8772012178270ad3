import copy
import json
import random
from datetime import datetime

import pytest

from pointsmith.engine.supervisor import apply_changes
from pointsmith.worker.state import Journal


def change(container, chance):
    """One random change, somewhere at or below the container."""
    children = container.values() if isinstance(container, dict) else container
    inner = [child for child in children if isinstance(child, dict | list)]
    if isinstance(container, dict):
        inner = [container[key] for key in sorted(container) if isinstance(container[key], dict | list)]
    if inner and chance.random() < 0.6:
        return change(chance.choice(inner), chance)
    key, value = chance.choice("abc"), chance.choice([1, "x", None, [], {}, [1, {}], {"a": [2]}])
    if isinstance(container, dict):
        calls = [("__setitem__", key, value), ("setdefault", key, value), ("pop", key, 0), ("update", {key: value})]
        calls += [("__ior__", {key: value})]
    else:
        calls = [("append", value), ("append", value), ("insert", 0, value), ("__iadd__", [value]), ("reverse",)]
        calls += [("__delitem__", slice(0, 1)), ("__setitem__", slice(1, 2), [value])]
    name, *arguments = chance.choice(calls * 4 + [("clear",)])
    return getattr(container, name)(*arguments)


@pytest.mark.parametrize("seed", range(20))
def test_state_follows_a_plain_dict_that_is_copied_before_each_message(seed):
    chance, journal, plain, saved = random.Random(seed), Journal({}), {}, {}
    for _ in range(200):
        before = copy.deepcopy(plain)
        for step in [chance.random() for _ in range(chance.randrange(5))]:
            change(plain, random.Random(step))
            change(journal.state, random.Random(step))
        if chance.random() < 0.3:
            journal.undo()
            plain = before
        else:
            journal.keep()
        assert journal.state == plain
        if chance.random() < 0.2:
            apply_changes(saved, {"state": journal.save()})
            assert {key: json.loads(text) for key, text in saved["state"].items()} == plain


def test_an_assigned_container_can_still_be_changed_through_its_old_name():
    journal = Journal({})
    pump = journal.state["pump"] = {}
    pump["starts"] = 1
    journal.keep()
    journal.state["spare"] = journal.state["pump"]
    journal.keep()
    journal.state["spare"]["starts"] += 1
    journal.keep()
    assert journal.save() == {"pump": '{"starts": 1}', "spare": '{"starts": 2}'}


@pytest.mark.parametrize(("key", "value"), [(7, 1), ("a", {7: 1}), ("a", datetime(2024, 1, 1)), ("a", [{1}])])
def test_what_would_read_differently_after_a_restart_is_refused(key, value):
    journal = Journal({})
    with pytest.raises(TypeError, match=r"app\.State"):
        journal.state[key] = value
        journal.keep()
    journal.undo()
    assert journal.state == {}


def test_read_point_sees_stored_points_and_forgets_a_rejected_message(project):
    project.write_lines("inbox/a.jsonl", [{"v": 10}])
    project.cli("run", project.job())
    script = """
        before = app.ReadPoint("v").Value
        app.WritePoint("v", input.Json["v"])
        app.WritePoint("rise", app.ReadPoint("v").Value - before)
    """
    job = project.job(script)
    project.write_lines("inbox/b.jsonl", [{"v": 11}, {"v": "x"}, {"v": None}, {"v": 13}])
    project.cli("run", job, status=3)
    project.write_lines("inbox/c.jsonl", [{"v": 16}])
    project.cli("run", job)
    assert project.query("SELECT value FROM points WHERE name = 'rise'") == [(1,), (0,), (2,), (3,)]
