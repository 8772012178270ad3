"""A flush that is interrupted, and what comes of its rows and refusals."""

import pytest

from pointsmith import Unavailable
from tests.support.kills import kill
from tests.support.targets import DeltaPlace, place_of

INTEGERS = {"on_change": "reject"}


@pytest.fixture(params=["postgres", "delta"])
def outside(request, tmp_path):
    return place_of(request.param, request, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_refused_row_is_loaded_once_if_its_cause_is_mended_after_a_kill(project, outside, moment):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2.5}])
    script = 'app.WriteRow("t", input.Json)'
    kill(project.job(script, sinks=[outside.block], targets={"t": INTEGERS}), moment)
    job = project.job(script, sinks=[outside.block])
    project.cli("run", job, status=None)
    assert len(project.query("FROM rejects")) == (moment == "after")
    project.cli("rejects", "replay", job)
    assert outside.values("v") == [1, 2.5]


@pytest.mark.parametrize("mended", [False, True])
def test_refusals_follow_their_own_table_when_delta_commits_only_the_first(project, monkeypatch, mended):
    place = DeltaPlace(project.folder)
    from pointsmith_plugins.delta.log import Log

    def only_the_first(log, *arguments, commit=Log.commit, **options):
        if log.folder.uri.endswith("second"):
            raise Unavailable("the storage is down")
        commit(log, *arguments, **options)

    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2.5}])
    script = 'app.WriteRow("first", input.Json)\napp.WriteRow("second", input.Json)'
    strict = {"sinks": [place.block], "targets": {"first": INTEGERS, "second": INTEGERS}}
    with monkeypatch.context() as patch:
        patch.setattr(Log, "commit", only_the_first)
        project.cli("run", project.job(script, retry_for=0, **strict), status=1)
    project.cli("run", project.job(script, **({"sinks": [place.block]} if mended else strict)), status=None)
    assert (place.values("v", "first"), place.values("v", "second")) == ([1], [1, 2.5] if mended else [1])
    project.cli("rejects", "replay", project.job(script, sinks=[place.block]))
    assert place.values("v", "first") == place.values("v", "second") == [1, 2.5]


@pytest.mark.slow
def test_messages_with_no_position_arrive_once(project, outside):
    job = project.job('app.WriteRow("t", input.Json)', source={"type": "file", "path": "-"}, sinks=[outside.block])
    kill(job, stdin=b'{"v": 1}\n')
    with project.write_lines("lines", [{"v": 2}]).open() as lines:
        assert project.spawn("run", job, stdin=lines).wait() == 0
    assert outside.values("v") == [1, 2]
