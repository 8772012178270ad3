"""A real Dask scheduler and its workers, on loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.project import ROOT
from tests.support.servers import free_port, library, server, wait_for

# Its HTTP ports open even without the dashboard.
_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_DASK = [sys.executable, "-m", "dask"]
_NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


class Dask:
    def __init__(self, folder, scheduler, address, stack):
        self.folder, self.scheduler, self.address, self._stack = folder, scheduler, address, stack
        self.client = stack.enter_context(library("distributed").Client(address, set_as_default=False))
        self.workers = []

    def add_workers(self, count, **environment):
        """With no nanny, so that each is one process, and stays dead when it is killed."""
        wanted = len(self.client.nthreads()) + count
        arguments = ["worker", self.address, *_OPTIONS, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
        arguments += ["--local-directory", str(self.folder)]
        environment = os.environ | _NO_CLOUD | {"PYTHONPATH": str(ROOT)} | environment
        with open(self.folder / "workers.log", "ab") as log:
            for _ in range(count):
                worker = subprocess.Popen(
                    [*_DASK, *arguments], cwd=self.folder, stdout=log, stderr=log, env=environment
                )
                self._stack.enter_context(worker)
                self._stack.callback(worker.kill)
                self.workers.append(worker)
        wait_for(lambda: len(self.client.nthreads()) >= wanted, "Dask's workers to start")


def without_pointsmith(folder):
    """An environment in which it cannot be imported."""
    (hiding := folder / "hiding").mkdir(exist_ok=True)
    for name in "pointsmith", "pointsmith_plugins":
        (hiding / f"{name}.py").write_text(f"raise ModuleNotFoundError('No module named {name}')")
    return {"PYTHONPATH": str(hiding)}


@contextmanager
def dask_cluster(folder, workers=2):
    library("distributed")
    folder.mkdir(exist_ok=True)
    port = free_port()
    command = [*_DASK, "scheduler", *_OPTIONS, "--port", str(port)]
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)} | without_pointsmith(folder)
    with server(command, port, folder / "scheduler.log", env=environment) as scheduler, ExitStack() as stack:
        cluster = Dask(folder, scheduler, f"tcp://127.0.0.1:{port}", stack)
        cluster.add_workers(workers)
        yield cluster


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Two workers. A test that kills one starts a cluster of its own."""
    with dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster
