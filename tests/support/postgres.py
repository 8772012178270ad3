"""A real PostgreSQL server. A test takes the fixture `postgres`."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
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


@pytest.fixture(scope="session")
def postgres_server():
    library("psycopg")
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    programs = Path(debian[-1] if debian else program("initdb")).resolve().parent
    # PostgreSQL refuses to run as root, and its own user may not enter pytest's folders.
    user = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="pointsmith-postgres-") as folder:
        if user:
            shutil.chown(folder, "postgres")
        data, port = f"{folder}/data", free_port()
        create = [programs / "initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **user)
        start = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with ExitStack() as running:
            database = Database(port, "postgres")

            def start_server():
                log = Path(folder, "log")
                database.process = running.enter_context(
                    server(start, port, log, stop=signal.SIGINT, cwd=folder, **user)
                )
                wait_for(database.answers, "PostgreSQL to start")

            def restart(*, crash=False):
                """A crash loses what the server had not written to its log."""
                database.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
                database.process.wait(60)
                start_server()

            database.restart = restart
            start_server()
            yield database


@pytest.fixture
def postgres(postgres_server):
    """An empty database, with `dsn` and `query`."""
    postgres_server.query(_CLEAR)  # Much quicker than a new database.
    return postgres_server
