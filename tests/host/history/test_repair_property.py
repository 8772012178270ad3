"""A wrong script, then a fix and `--reprocess`, with kills and live traffic, equals the right script from the start."""

import json
import random
import time

import pytest

from pointsmith import library
from tests.support.fakes import push, unacknowledged
from tests.support.history import PUSH
from tests.support.servers import wait_for
from tests.support.serving import Served
from tests.support.targets import DeltaPlace, PostgresPlace

pytestmark = pytest.mark.usefixtures("fakes")

START = "m = input.Json\napp.Entity, app.Time = m['id'], 1_700_000_000 + m['n']\n"
WRONG = """
    app.WritePoint('valeu', m['v'] + 0)
    app.WriteRow('log', {'n': m['n'], 'v': -1})
    app.WriteRow('latest', {'id': m['id'], 'v': -1})
"""
RIGHT = """
    app.WritePoint('value', int(m['v']))
    app.WriteRow('log', {'n': m['n'], 'v': int(m['v'])})
    app.WriteRow('latest', {'id': m['id'], 'v': int(m['v'])})
"""
TOTAL = "app.State[m['id']] = app.State.get(m['id'], 0) + {} * int(m['v'])\napp.WritePoint('total', app.State[m['id']])"


def script(body, factor, stateful):
    return START + body.replace("\n    ", "\n") + (TOTAL.format(factor) if stateful else "")


def expected(messages, stateful):
    points, totals, latest = [], {}, {}
    for message in messages:
        latest[message["id"]] = value = int(message["v"])
        totals[message["id"]] = totals.get(message["id"], 0) + value
        points += [(message["id"], "value", value)] + [(message["id"], "total", totals[message["id"]])] * stateful
    return sorted(points), [(each["n"], int(each["v"])) for each in messages], sorted(latest.items())


def held(read):
    tables = ("points", ("entity", "name", "value")), ("log", ("n", "v")), ("latest", ("id", "v"))
    return tuple(sorted(tuple(row[name] for name in columns) for row in read(table)) for table, columns in tables)


@pytest.mark.parametrize(
    ("seed", "stateful", "kills"),
    [(1, True, 0), *(pytest.param(seed, bool(seed % 2), 3, marks=pytest.mark.slow) for seed in (2, 3))],
)
def test_a_repair_equals_the_right_script_from_the_start(project, postgres, seed, stateful, kills):
    chance, sent = random.Random(seed), []
    places = PostgresPlace(project.folder, postgres), DeltaPlace(project.folder)
    settings = {"sinks": [{"type": "store"}, *(place.block for place in places)], "batch_size": 7}
    settings |= {"targets": {"latest": {"mode": "merge", "key": "id"}}, "commit_interval": 0.05}
    job = project.job(script(WRONG, -1, stateful), source=PUSH, **settings)

    def send(count):
        for _ in range(count):
            value = chance.randrange(100)
            sent.append({"id": chance.choice("abc"), "n": len(sent), "v": chance.choice([value, value, str(value)])})
            push(job, sent[-1])
        # A kill between the inbox and the acknowledgement would repeat a message, as stated for such sources.
        wait_for(lambda: not unacknowledged(job), "the inbox to take them")

    def is_settled():
        [status] = library.status(job)
        return not status.inbox and not any(sink.behind for sink in status.sinks)

    served = Served(project)
    send(30)
    wait_for(is_settled, "the wrong records")
    project.write("job/parser.py", script(RIGHT, 1, stateful))
    served.wait("job_reloaded")
    send(5)
    for _ in range(kills):
        repair = project.spawn("run", job, "--reprocess", "--since", "1h")
        wait_for(lambda: repair.poll() is not None or is_reprocessing(project), "the repair to start")  # noqa: B023
        send(3)
        time.sleep(chance.uniform(0, 0.6))
        served.process.kill()
        served.process.wait()
        repair.wait(60)
        served = Served(project)
        send(3)
    if not kills:
        repair = project.spawn("run", job, "--reprocess", "--since", "1h")
        send(10)
        assert repair.wait(120) == 0, repair.stderr.read()
    send(5)
    wait_for(lambda: is_settled() and not is_reprocessing(project), "the sinks to catch up")
    assert served.stop() == 0

    in_store = held(lambda table: library.query(f"FROM {table}").to_pylist())
    assert [in_store, *(held(place.read) for place in places)] == [expected(sent, stateful)] * 3
    assert not project.query("FROM rejects")
    assert json.loads(project.cli("diff", job, "--format", "json").stdout)["messages"] == len(sent)


def is_reprocessing(project):
    from pointsmith.engine.recovery import reading_journal
    from pointsmith.store.database import Store

    with reading_journal(Store(project.store), "job") as journal:
        return bool(journal.fact("reprocess"))
