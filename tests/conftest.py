import os
import signal
from pathlib import Path

import pytest

from tests.support.fakes import fakes as fakes
from tests.support.postgres import postgres as postgres
from tests.support.postgres import postgres_server as postgres_server
from tests.support.project import Project
from tests.support.servers import unavailable

# A shell's background job ignores SIGINT, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty current folder, with helpers that write files and run the command line in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("POINTSMITH_STORE", raising=False)
    project = Project(tmp_path)
    yield project
    project.stop_processes()


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data and cases, which the project does not carry."""
    folder = os.environ.get("POINTSMITH_SHARED")
    if not folder:
        unavailable("POINTSMITH_SHARED does not name the folder of outside data")
    return Path(folder)
