"""Clusters that are unfit, or that break during a run. Each test has one of its own."""

import pytest

from pointsmith.engine.commit import Committer
from tests.plugins.cluster.twins import DELTA, STORE, Twins, tables
from tests.support.dask import dask_cluster, without_pointsmith
from tests.support.servers import wait_for

pytestmark = pytest.mark.slow

TEXT = "x" * 400


@pytest.fixture
def dask(tmp_path):
    with dask_cluster(tmp_path / "dask") as cluster:
        yield cluster


@pytest.fixture
def after_commit(monkeypatch):
    """Calls something once, after so many more commits."""
    commit = Committer.commit

    def arrange(count, action):
        made = []

        def commit_and_act(*arguments):
            made.append(commit(*arguments))
            if len(made) == count:
                action()
            return made[-1]

        monkeypatch.setattr(Committer, "commit", commit_and_act)

    return arrange


def write_inbox(project):
    """A file of several calls, and many small ones."""
    project.write_lines("inbox/large.jsonl", ({"n": n, "text": TEXT} for n in range(60_000)))
    for number in range(100):
        project.write_lines(f"inbox/small-{number}.jsonl", ({"n": -1 - number * 9 - n} for n in range(9)))


@pytest.mark.parametrize(("sinks", "victims"), [(DELTA, "reader"), (STORE + DELTA, "other"), (DELTA, "all")])
def test_the_result_is_the_same_when_workers_are_killed_halfway(project, dask, after_commit, sinks, victims):
    write_inbox(project)
    twins = Twins(project, dask.address)
    twins.job(process=tables("t"), sinks=sinks, batch_size=5000, retry_for=120)
    project.cli(*twins.arguments("local"))

    def kill():
        import psutil

        def reads(worker):
            return any(file.path.endswith("large.jsonl") for file in psutil.Process(worker.pid).open_files())

        assert sum(map(reads, dask.workers)) >= 1
        reader, other = sorted(dask.workers, key=reads, reverse=True)
        for worker in {"reader": [reader], "other": [other], "all": [reader, other]}[victims]:
            worker.kill()
            worker.wait()
        if victims == "all":
            wait_for(lambda: not dask.client.nthreads(), "the scheduler to notice")
            dask.add_workers(1)

    after_commit(2, kill)
    project.cli(*twins.arguments("cluster"))
    assert len(dask.client.nthreads()) == 1
    assert len(twins.compare()[1]["t"][1]) == 60_900


@pytest.mark.parametrize(
    ("victims", "said"), [("workers", "has no workers"), ("scheduler", "connection to the cluster")]
)
def test_a_run_that_loses_its_cluster_fails_and_the_next_completes_it(project, dask, after_commit, victims, said):
    write_inbox(project)
    job = project.job(process=tables("t"), batch_size=5000, retry_for=2)
    after_commit(2, lambda: [each.kill() for each in (dask.workers if victims == "workers" else [dask.scheduler])])
    errors = project.cli("run", job, "--cluster", dask.address, status=1).stderr
    assert errors.count(said) == 1, errors
    assert 0 < project.query("SELECT count(*) FROM t")[0][0] < 60_900
    project.cli("run", job)
    assert project.query("SELECT count(*), count(DISTINCT n) FROM t") == [(60_900, 60_900)]


def test_a_file_that_changed_is_not_mixed_with_what_a_lost_worker_read(project, dask, after_commit):
    write_inbox(project)

    def rewrite_and_kill():
        project.write_lines("inbox/large.jsonl", ({"n": n, "text": TEXT.upper()} for n in range(60_000)))
        for worker in dask.workers:
            worker.kill()
        wait_for(lambda: not dask.client.nthreads(), "the scheduler to notice")
        dask.add_workers(1)

    after_commit(1, rewrite_and_kill)
    job = project.job(process=tables("t"), batch_size=5000, retry_for=120)
    assert "large.jsonl has changed" in project.cli("run", job, "--cluster", dask.address, status=1).stderr
    assert project.query("SELECT DISTINCT text FROM t") == [(TEXT,)]


def test_clusters_with_no_workers_or_the_wrong_ones_are_refused(project):
    project.write_lines("inbox/a.jsonl", [{"n": 1}])
    project.write(
        "other/pointsmith-99.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pointsmith\nVersion: 99.0\n"
    )
    with dask_cluster(project.folder / "dask", workers=0) as dask:

        def error():
            return project.cli("run", project.job(retry_for=1), "--cluster", dask.address, status=1).stderr

        assert f"has no workers. Start some with: dask worker {dask.address}" in error()
        dask.add_workers(1, **without_pointsmith(dask.folder))
        assert "has no Pointsmith on Python" in error()
        dask.workers[0].kill()
        wait_for(lambda: not dask.client.nthreads(), "the scheduler to notice")
        dask.add_workers(1, PYTHONPATH=str(project.folder / "other"))
        assert "has Pointsmith 99.0" in error()
    assert not project.store.exists()
