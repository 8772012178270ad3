"""`check --connect` tries every place, changes nothing, and prints no secret."""

import pytest

from tests.support.fakes import SqliteSink
from tests.support.http import Reply, web_server
from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import free_port

TOKEN = "a-secret-token"


def files(project):
    return set(project.folder.rglob("*"))


def connections(result):
    return [line.strip() for line in result.stdout.partition("Connections:\n")[2].splitlines()]


@pytest.fixture
def api():
    def answer(asked):
        return {"v": 1} if asked.headers["Authorization"] == f"Bearer {TOKEN}" else Reply(status=401)

    with web_server({"/data": answer}) as server:
        yield server


def polling(api, token):
    return {"type": "http", "url": f"{api.url}/data?api_key=in-the-url", "auth": {"type": "bearer", "token": token}}


def test_it_says_what_it_found_and_leaves_no_file(project, api):
    job = project.job(source=polling(api, TOKEN), sinks=[{"type": "store"}, {"type": "file", "path": "out/a.csv"}])
    project.cli("check", job)
    assert api.asked == []
    before = files(project)
    assert connections(project.cli("check", job, "--connect")) == [
        f"source: ok: {api.url}/data?api_key=*** answered 200",
        f"sink file: ok: {job}/out/a.csv can be created",
    ]
    assert len(api.asked) == 1 and files(project) == before


def test_one_failure_does_not_hide_the_next(project, api):
    sinks = [
        {"type": "influxdb", "url": f"http://127.0.0.1:{free_port()}", "bucket": "b", "org": "o", "token": TOKEN},
        {"type": "file", "path": "a.csv"},
    ]
    result = project.cli("check", project.job(source=polling(api, "a-wrong-token"), sinks=sinks), "--connect", status=1)
    source, influxdb, file = connections(result)
    assert source.startswith("source: FAILED: ") and "401" in source
    assert influxdb.startswith("sink influxdb: FAILED: ") and file.startswith("sink file: ok: ")
    assert "2 connections failed" in result.stderr
    assert not any(secret in result.stdout + result.stderr for secret in (TOKEN, "a-wrong-token", "in-the-url"))


def test_a_plugin_with_no_check_is_not_called_ok(project, fakes):
    job = project.job(source={"type": "push"}, sinks=[{"type": "sqlite", "path": "sink.db"}])
    assert [line.split(": ")[1] for line in connections(project.cli("check", job, "--connect"))] == ["not checked"] * 2


def test_the_error_of_a_plugins_client_is_shown_without_its_secret(project, fakes, monkeypatch):
    def check(sink):
        raise ValueError("cannot open db://loader:pass-phrase@127.0.0.1/plant")

    monkeypatch.setattr(SqliteSink, "check", check)
    job = project.job(source={"type": "push"}, sinks=[{"type": "sqlite", "path": "sink.db"}])
    said = connections(project.cli("check", job, "--connect", status=1))[1]
    assert said == "sink sqlite: FAILED: ValueError: cannot open db://loader:***@127.0.0.1/plant"


def test_a_real_broker_and_database(project, mqtt, postgres):
    wrong = postgres.dsn.replace("postgres@", "nobody:pass-phrase@")
    sinks = [{"type": "postgres", "dsn": postgres.dsn}, {"type": "postgres", "name": "wrong", "dsn": wrong}]
    result = project.cli("check", project.job(source=mqtt.source(), sinks=sinks), "--connect", status=1)
    assert [line.split(": ")[1] for line in connections(result)] == ["ok", "ok", "FAILED"]
    assert "pass-phrase" not in result.stdout + result.stderr
    assert postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
