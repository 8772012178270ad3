"""A real PostgreSQL server. A test takes the fixture `postgres`."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.support.servers import free_port, library, program, server, wait_for

_CLEAR = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'postgres' AND pid <> pg_backend_pid();
    DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)' LOOP
            EXECUTE format('DROP SCHEMA %I CASCADE', name);
        END LOOP;
    END $$;
    CREATE SCHEMA public;
    GRANT USAGE ON SCHEMA public TO PUBLIC;
"""


class Database:
    def __init__(self, port, name):
        self.port = port
        self.name = name
        self.dsn = f"postgresql://postgres@127.0.0.1:{port}/{name}"

    def query(self, sql, parameters=None):
        """Runs and commits any statements. A query's answer is a list of tuples."""
        with library("psycopg").connect(self.dsn, autocommit=True) as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else None

    def answers(self):
        try:
            return self.query("SELECT 1")
        except library("psycopg").OperationalError:
            return False


class Server(Database):
    def __init__(self, folder):
        super().__init__(free_port(), "postgres")
        debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        self._programs = Path(debian[-1] if debian else program("initdb")).resolve().parent
        self._folder = folder
        self._running = ExitStack()
        # PostgreSQL refuses to run as root.
        self._user = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(folder, "postgres")
        options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"]
        subprocess.run([self._programs / "initdb", *options], check=True, capture_output=True, cwd=folder, **self._user)
        self._start()

    def _start(self):
        command = [self._programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self.process = self._running.enter_context(
            server(command, self.port, self._folder / "log", stop=signal.SIGINT, cwd=self._folder, **self._user)
        )
        wait_for(self.answers, "PostgreSQL to start")

    @contextmanager
    def down(self, *, crash=False):
        """A crash loses what the server had not written to its log."""
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait(60)
        try:
            yield
        finally:
            self._start()

    def restart(self, *, crash=False):
        with self.down(crash=crash):
            pass

    def clear(self):
        """Much quicker than a new database."""
        self.query(_CLEAR)

    def close(self):
        self._running.close()


@contextmanager
def running_postgres():
    library("psycopg")
    # Its own user may not enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="pointsmith-postgres-") as folder, closing(Server(Path(folder))) as running:
        yield running


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as running:
        yield running


@pytest.fixture
def postgres(postgres_server):
    """An empty database, with `dsn` and `query`."""
    postgres_server.clear()
    return postgres_server
