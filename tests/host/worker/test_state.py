import copy
import heapq
import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import datetime
from decimal import Decimal

import pytest

from pointsmith import Reject
from pointsmith.api.settings import Limits
from pointsmith.engine.supervisor import apply_changes
from pointsmith.scripting.sandbox.classes import script_class
from pointsmith.worker.saved_state import read_state
from pointsmith.worker.state import TrackedState


class Kept:
    """A state, and what a store would hold of it."""

    def __init__(self, texts=None, **limits):
        self.saved, self.limits = {"state": dict(texts or {})}, Limits(**limits)
        self.restart()

    def restart(self):
        self.tracked = TrackedState(self.saved["state"], self.limits)
        self.state = self.tracked.state

    def commit(self):
        """Returns how many characters were saved."""
        self.tracked.keep()
        changes = self.tracked.save()
        apply_changes(self.saved, {"state": changes})
        return sum(len(text or "") for text in changes.values())


def containers(value, found=None):
    """Each dict and list once, in document order."""
    found = {} if found is None else found
    if isinstance(value, dict | list) and id(value) not in found:
        found[id(value)] = value
        for inner in value.values() if isinstance(value, dict) else value:
            containers(inner, found)
    return found


def shape(state):
    """Shows order, types, and which containers are one object."""
    found = containers(state)
    numbers = {key: number for number, key in enumerate(found)}

    def shown(value):
        return numbers.get(id(value), repr(value))

    return [
        {"items": [(key, shown(value)) for key, value in each.items()]}
        if isinstance(each, dict)
        else [*map(shown, each)]
        for each in found.values()
    ]


def change(state, aliases, chance, class_of):
    """One random change: to any container, or through an alias to one that may have left the state."""
    reachable = list(containers(state).values())
    target = chance.choice(chance.choice([reachable, reachable, [state], aliases or reachable]))
    value = chance.choice([1, 1.0, True, "x", None, [], {}, [1, {}], {"b": [2], "a": 0}, list(range(12))])
    if chance.random() < 0.25:
        other = chance.choice(reachable + aliases)
        value = value if id(target) in containers(other) else other
    if isinstance(value, dict | list):
        aliases[:] = [*aliases[-3:], value]
    key, at, to = chance.choice("abcdef"), chance.randrange(-4, 5), chance.randrange(-4, 5)
    if isinstance(target, dict):
        calls = [("__setitem__", key, value)] * 3 + [("setdefault", key, value), ("update", {key: value, "z": 0})]
        calls += [("pop", key, 0), ("pop", next(iter(target), "")), ("popitem",), ("__delitem__", key)]
        calls += [("__ior__", {key: value})]
    else:
        calls = [("append", value), ("insert", at, value), ("__iadd__", [value, 2]), ("extend", [value]), ("reverse",)]
        calls += [("pop", at), ("pop",), ("remove", 1), ("__delitem__", at), ("__setitem__", at, value), ("sort",)]
        calls += [("__delitem__", slice(at, to)), ("__setitem__", slice(at, to), [value]), ("__imul__", at % 2 + 1)]
        calls += [("__delitem__", slice(None, None, 2))]
    name, *arguments = chance.choice(calls * 6 + [("clear",)])
    options = {"key": lambda item: isinstance(item, int)} if name == "sort" else {}
    try:
        if chance.random() < 0.3 and name[0] != "_":
            getattr(class_of(type(target)), name)(target, *arguments, **options)
        else:
            getattr(target, name)(*arguments, **options)
    except (LookupError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("seed", range(30))
def test_state_follows_plain_python_through_aliases_rejects_and_restarts(seed):
    chance, kept, plain = random.Random(seed), Kept(), {}
    aliases, plain_aliases = [], []
    for _ in range(300):
        before, aliases_before = copy.deepcopy((plain, plain_aliases)), [*aliases]
        for step in [chance.random() for _ in range(chance.randrange(6))]:
            expected = change(plain, plain_aliases, random.Random(step), lambda kind: kind)
            assert change(kept.state, aliases, random.Random(step), script_class) == expected
        if chance.random() < 0.3:
            kept.tracked.undo()
            # An alias that state never held is the script's own, and is not undone.
            plain, held = before[0], containers(kept.state)
            plain_aliases = [twin for twin, own in zip(before[1], aliases_before, strict=True) if id(own) in held]
            aliases = [own for own in aliases_before if id(own) in held]
        else:
            kept.tracked.keep()
        assert shape(kept.state) == shape(plain)
        if chance.random() < 0.3:
            kept.commit()
            assert shape(read_state(kept.saved["state"])) == shape(plain)
            if chance.random() < 0.2:
                size = kept.tracked._size
                kept.restart()
                aliases, plain_aliases = [], []
                assert kept.tracked._size == size


def test_state_in_the_first_stored_form_loads_whole_and_is_carried_over():
    values = {"": None, "a": {"z": [1, {"y": 2.5}], "b": [[0]]}, "n": 2**70, "é\n": "text"}
    kept = Kept({key: json.dumps(value) for key, value in values.items()}, state_size=100, depth=2)
    assert json.dumps(kept.state) == json.dumps(values)
    kept.state["a"]["z"][1]["y"] = values["a"]["z"][1]["y"] = 3
    del kept.state[""], values[""]
    kept.commit()
    kept.restart()
    assert json.dumps(kept.state) == json.dumps(values)


def test_a_small_change_to_a_large_state_saves_little():
    kept = Kept()
    kept.state.update(window=list(range(3600)), seen={str(key): key for key in range(20_000)})
    kept.commit()
    for number in range(20):
        window, seen = kept.state["window"], kept.state["seen"]
        kept.state["window"] += [number]
        window.pop(0)
        seen[f"new {number}"] = seen.pop(next(iter(seen)))
        assert kept.commit() < 100


def test_what_is_stored_does_not_grow_with_the_number_of_commits():
    kept = Kept()
    for number in range(500):
        kept.state["last"] = {"n": [number]}
        kept.commit()
    assert len(kept.saved["state"]) < 8


def test_a_container_may_move_up_for_ever_but_not_down():
    kept = Kept(depth=5)
    kept.state["head"] = {"next": {}}
    for _ in range(20):
        head = kept.state["head"] = kept.state["head"]["next"]
        head["next"] = {}
        kept.commit()
    for _ in range(3):
        kept.state["head"] = [kept.state["head"]]
        kept.commit()
    kept.state["head"] = [kept.state["head"]]
    with pytest.raises(Reject, match=r"5 levels of nesting \(limits.depth\)"):
        kept.commit()


@pytest.mark.parametrize(
    "value",
    [{7: 1}, datetime(2024, 1, 1), [{1}], Counter("a"), OrderedDict(), defaultdict(int), [deque()], Decimal("1.10")],
)
def test_what_would_read_differently_after_a_restart_is_refused(value):
    kept = Kept()
    with pytest.raises(TypeError, match=r"app\.State"):
        kept.state["a"] = value
        kept.commit()
    kept.tracked.undo()
    assert kept.state == {}


def test_a_copy_of_state_is_plain():
    kept = Kept({"a": "[[3, 1]]"})
    copied = copy.deepcopy(kept.state)
    heapq.heapify(copied["a"][0])
    assert (type(copied), type(copied["a"]), kept.state) == (dict, list, {"a": [[3, 1]]})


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
