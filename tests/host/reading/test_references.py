"""`${...}` in the settings of a job file."""

import pytest

from pointsmith import JobError
from pointsmith.base.secrets import redact
from pointsmith.jobs.loader import describe_job, load_job
from tests.support.http import Reply, web_server

MQTT = {"type": "mqtt", "host": "127.0.0.1", "topic": "plant/#"}
HTTP = {"type": "http", "url": "http://127.0.0.1:1/"}


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        ({"source": MQTT | {"topic": "${SITE}/#"}}, "source.topic"),
        ({"source": MQTT | {"topic": ["a", "${env.SITE}/#"]}}, "source.topic[1]"),
        ({"source": MQTT | {"username": "u", "password": "${SITE}"}}, "source.password"),
        ({"source": MQTT | {"port": "${SITE:-1883}"}}, "source.port"),
        ({"source": HTTP | {"auth": {"type": "bearer", "token": "${SITE}"}}}, "source.auth.token"),
        ({"source": HTTP | {"url": "http://127.0.0.1:1/${SITE}"}}, "source.url"),
        ({"source": HTTP | {"headers": {"x-site": "${SITE}"}}}, "source"),
        ({"sinks": [{"type": "file", "path": "${SITE}.jsonl"}]}, "sinks[0].path"),
        ({"process": {"script": "parser.py", "topic": "${SITE}/+"}}, "process.topic"),
        ({"params": {"deep": [{"site": "${SITE}"}]}}, "params.deep[0].site"),
        ({"name": "pumps-${SITE}"}, "name"),
        ({"schedule": "${SITE}"}, "schedule"),
    ],
)
def test_an_unknown_placeholder_is_an_error_that_suggests_the_environment(project, settings, place):
    job = project.job()
    project.write("job/job.yaml", {"source": MQTT, "process": {"script": "parser.py"}} | settings)
    error = project.cli("check", job, status=2).stderr
    assert f" {place}: " in error and "${ENV.SITE}" in error


def test_the_escape_gives_a_literal_and_a_variable_is_taken_as_it_is(project, monkeypatch):
    monkeypatch.setenv("ODD", "${a}$${b}")
    params = {"a": "$${SITE} $${ENV.ODD} ${ENV.ODD}", "b": "${ENV.ODD}", "c": "x${y"}
    job = load_job(project.job(params=params, source=MQTT | {"username": "u", "password": "p$${q}r"}))
    assert job.context.params == {"a": "${SITE} ${ENV.ODD} ${a}$${b}", "b": "${a}$${b}", "c": "x${y"}
    assert job.source.settings.password.get_secret_value() == "p${q}r"


def test_a_template_keeps_its_placeholders_and_its_escapes(project):
    seen = []
    with web_server({"/": lambda asked: seen.append(asked.headers["x-item"]) or {"v": 1}}) as web:
        source = {"type": "http", "url": web.url, "item_list": ["a"], "headers": {"x-item": "${ITEM} $${ITEM}"}}
        project.cli("run", project.job(source=source))
    assert seen == ["a ${ITEM}"]


def test_a_secret_from_a_file_is_sent_and_never_shown(project):
    project.write("job/secrets/site", "north-7f3a\n")
    with web_server({"/north-7f3a": Reply("no site north-7f3a", 400)}) as web:
        job = project.job(source={"type": "http", "url": web.url + "/${FILE.secrets/site}"})
        error = project.cli("run", job, status=1).stderr
    assert web.targets == ["/north-7f3a"] and "***" in error and "north-7f3a" not in error


def test_a_missing_file_is_an_error_unless_there_is_a_default(project):
    assert load_job(project.job(params={"a": "${FILE.gone:-none}"})).context.params == {"a": "none"}
    assert redact("none") == "none"
    with pytest.raises(JobError, match=r"job.yaml:\d+: params.a: Cannot read .*gone"):
        load_job(project.job(params={"a": "${FILE.gone}"}))


def test_a_served_job_watches_its_secret_and_keeps_it_until_the_reload(project):
    secret = project.write("password", "first-secret")
    described = describe_job(project.job(source=MQTT | {"username": "u", "password": f"${{FILE.{secret}}}"}))
    secret.unlink()
    assert secret in described.files
    assert described.build().source.settings.password.get_secret_value() == "first-secret"
