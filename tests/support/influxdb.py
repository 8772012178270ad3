"""A real InfluxDB 1, and a stand-in for the v2 write API in front of it."""

import re
import uuid
from contextlib import contextmanager

import httpx
import pytest

from tests.support.http import Reply, web_server
from tests.support.servers import free_port, program, server

# Debian's build and the makers' spell the switch for usage reports differently.
CONFIG = """reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "meta"
[data]
dir = "data"
wal-dir = "wal"
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
max-body-size = 1000000
"""


class Database:
    def __init__(self, client):
        self.client = client
        self.url = str(client.base_url).rstrip("/")
        self.name = f"test_{uuid.uuid4().hex}"
        self.query(f"CREATE DATABASE {self.name}")

    def query(self, text):
        """The rows as dicts without their nulls. Each has its `measurement`, and its time in microseconds."""
        answer = self.client.post("/query", data={"q": text, "db": self.name, "epoch": "u"}).raise_for_status()
        result = answer.json()["results"][0]
        assert "error" not in result, result
        return [
            {"measurement": series["name"]}
            | {name: value for name, value in zip(series["columns"], row, strict=True) if value is not None}
            for series in result.get("series", [])
            for row in series["values"]
        ]

    def rows(self):
        return sorted(self.query("SELECT * FROM /.*/"), key=lambda row: row["time"])

    def write(self, lines):
        return self.client.post("/write", params={"db": self.name}, content=lines)


@pytest.fixture(scope="session")
def influxd(tmp_path_factory):
    command = [program("influxd"), "run", "-config", "influxdb.conf"]
    folder, port = tmp_path_factory.mktemp("influxd"), free_port()
    (folder / "influxdb.conf").write_text(CONFIG.format(port=port, rpc_port=free_port()))
    with (
        server(command, port, folder / "log", cwd=folder),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        yield client


@pytest.fixture
def influx(influxd):
    """A new database. Import `influxd` too."""
    return Database(influxd)


@contextmanager
def v3_server(answers, *, most_tables):
    """A stand-in for InfluxDB 3, whose `stored` has the lines that it took. The table `taken` holds another type.

    `answers` is how it refuses: "partial" stores the other lines, "whole" and "v2" store none.
    """
    tables = set()

    def cause(table, known):
        if table == "taken":
            return "invalid column type for column 'value', expected iox::column_type::field::string"
        if table not in known and len(known) >= most_tables:
            return f"Update to schema would exceed number of tables limit of {most_tables} tables"
        known.add(table)
        return None

    def write(asked):
        known, good, data = set(tables), [], []
        for number, line in enumerate(asked.body.decode().splitlines(), 1):
            if message := cause(re.split("[ ,]", line)[0], known):
                data.append({"original_line": line[:20], "line_number": number, "error_message": message})
            else:
                good.append(line)
        if answers == "partial" or not data:
            tables.update(known)
            stand_in.stored.update(good)
        if not data:
            return Reply(status=204)
        status = 422 if any("would exceed" in each["error_message"] for each in data) else 400
        if answers == "partial":
            return Reply({"error": "partial write of line protocol occurred", "data": data}, status)
        if answers == "whole":
            return Reply({"error": "parsing failed for write_lp endpoint", "data": data[0]}, 400)
        return Reply({"code": "invalid", "message": data[0]["error_message"]}, 400)

    with web_server({"*": write}) as stand_in:
        stand_in.stored = set()
        yield stand_in


@contextmanager
def v2_server(database, *, token, org, bucket):
    """Speaks the v2 API's paths, sign-in, statuses and error bodies. The real server parses and stores the lines."""

    def error(status, code, message):
        return Reply({"code": code, "message": message}, status)

    def write(asked):
        if asked.headers["Authorization"] != f"Token {token}":
            return error(401, "unauthorized", "unauthorized access")
        if "org" not in asked.query:
            return error(400, "invalid", "Please provide either orgID or org")
        if (asked.query["org"], asked.query.get("bucket")) != (org, bucket):
            return error(404, "not found", f'bucket "{asked.query.get("bucket")}" not found')
        assert asked.query.get("precision", "ns") == "ns"
        answer = database.write(asked.body)
        if answer.is_success:
            return Reply(status=204)
        message = answer.json()["error"]
        if re.search("unable to parse", message):
            return error(400, "invalid", message)
        return error(422, "unprocessable entity", f"failure writing points to database: {message}")

    with web_server({"/api/v2/write": write}) as stand_in:
        yield stand_in
