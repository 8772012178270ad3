def test_what_waits_for_a_sink_can_become_rejects(project, fakes):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    sinks = [{"type": "store"}, {"type": "sqlite", "path": "sink.db", "down_from": 0}]
    job = project.job(sinks=sinks, retry_for=0)
    project.cli("run", job, status=1)
    assert "no sink 'other'" in project.cli("run", job, "--reject-waiting", "other", status=2).stderr
    project.cli("run", job, "--reject-waiting", "sqlite", status=3)
    assert project.query("SELECT sink FROM rejects") == [("sqlite",), ("sqlite",)]
