"""What an editor needs of history: a diff of unsaved texts with its lines, past messages, and a reprocess at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pointsmith import library
from pointsmith.engine.history import lines
from pointsmith.service import service
from tests.support.fakes import push
from tests.support.history import PUSH, feed, values
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("fakes")


def test_lines_keep_their_ends_and_spikes_however_often_they_are_thinned(project, monkeypatch):
    monkeypatch.setattr(lines, "_POINTS_KEPT", 1200)
    script = "app.Time = input.Json['t']\napp.WritePoint('same', 1)\napp.WritePoint('v', input.Json['v'] * {})"
    job, start = project.job(script.format(1)), 1_700_000_000
    readings = [{"t": start + n, "v": {777: 99, 15_001: -99}.get(n, 1 + n % 5)} for n in range(30_000)]
    project.write_lines("inbox/a.jsonl", [{"t": "1970-01-01T00:00:01Z", "v": 3}, *readings])
    library.run(job)
    [series] = library.diff(job, texts={job / "parser.py": script.format(2)}, lines=True, workers=1).series
    kept = {1: 3, start + 777: 99, start + 15_001: -99, start + 29_999: 5}
    for line, factor in (series.old_line, 1), (series.new_line, 2):
        assert {(time * 10**6, value * factor) for time, value in kept.items()} <= set(line)
        assert line == sorted(line) and 300 < len(line) <= 600
        thirds = [sum((time // 10**6 - start) // 10_000 == third for time, _ in line) for third in range(3)]
        assert min(thirds) > len(line) / 5


@pytest.mark.parametrize("kept", [True, False])
def test_past_messages_come_newest_first_while_the_script_is_broken(project, kept):
    messages = [{"n": n, "odd": n % 2 == 1} for n in range(7)]
    job = project.job(**{"source": PUSH} if kept else {})
    if kept:
        feed(job, *messages)
    else:
        for name, some in {"a": messages[:5], "b": messages[5:]}.items():
            project.write_lines(f"inbox/{name}.jsonl", some)
            library.run(job)
    project.write("job/parser.py", "def (")

    def numbers(**options):
        return [int(bytes(each.payloads[0])[6:7]) for each in library.past_messages(job, **options)]

    assert numbers(count=3) == [6, 5, 4]
    assert numbers() == [6, 5, 4, 3, 2, 1, 0]
    assert numbers(containing="true") == [5, 3, 1]
    assert numbers(until=library.past_messages(job)[4].times[0]) == [2, 1, 0]


def test_after_a_reprocess_serve_goes_on_with_the_new_script_although_it_had_not_seen_the_edit(project, monkeypatch):
    monkeypatch.setattr(service, "changes", lambda folder, is_source, stop: stop.wait() and [])
    job, stop = project.job("app.WritePoint('v', input.Json)", source=PUSH), threading.Event()
    feed(job, 1)
    with ThreadPoolExecutor() as pool:
        served = pool.submit(library.serve, project.folder, stop, port=0, workers=1)
        try:
            wait_for(lambda: library.status(job)[0].state == "running", "the job")
            project.write("job/parser.py", "app.WritePoint('v', input.Json * 10)")
            library.run(job, reprocess=True)
            push(job, 2)
            wait_for(lambda: len(values(project)) == 2, "the second point")
        finally:
            stop.set()
        served.result()
    assert values(project) == [10, 20]
