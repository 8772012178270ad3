import os

import pytest

from pointsmith.registry.loading import registry
from tests.support.project import ROOT


@pytest.fixture
def heap_plugin(project, monkeypatch):
    project.write("site/heap-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: heap\nVersion: 1.0\n")
    project.write("site/heap-1.0.dist-info/entry_points.txt", "[pointsmith]\nheap = tests.host.worker.heap_plugin\n")
    monkeypatch.syspath_prepend(project.folder / "site")
    monkeypatch.setenv("PYTHONPATH", f"{project.folder / 'site'}{os.pathsep}{ROOT}")
    registry.cache_clear()
    yield
    registry.cache_clear()


def test_a_processors_state_is_saved_and_undone_through_its_cache_and_heapq(project, heap_plugin):
    job = project.job(process={"type": "smallest"})
    for name, numbers in {"a": [-1, 7, 5], "b": [-2, 6, 4]}.items():
        project.write_lines(f"inbox/{name}.jsonl", numbers)
        project.cli("run", job, status=3)
    assert [value for (value,) in project.query("SELECT value FROM points")] == [7, 1, 5, 2, 5, 3, 4, 4]


def test_a_change_of_state_that_cannot_be_saved_stops_the_run(project, heap_plugin):
    job = project.job(process={"type": "unlogged"})
    project.write_lines("inbox/a.jsonl", [1])
    project.cli("run", job)  # A new list is saved whole.
    project.write_lines("inbox/b.jsonl", [2])
    assert "call the container's own method" in project.cli("run", job, status=1).stderr
    assert project.query("SELECT value FROM points") == [(1,)]
