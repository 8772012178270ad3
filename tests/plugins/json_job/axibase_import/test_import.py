import json

import pytest
from ruamel.yaml import YAML

from pointsmith.jobs.loader import load_job
from tests.support.http import web_server
from tests.support.mapping import commands_of, fields, run_mapping

CLASS = "com.axibase.collector.model.job"


def xml(**settings):
    return "".join(f"<{name}>{value}</{name}>" for name, value in settings.items())


def element(kind, **settings):
    return xml(**{f"{CLASS}.{kind}": xml(**settings)})


def entry(key, value):
    return xml(entry=xml(string=key) + xml(string=value))


def configuration(name="one", rules=None, **settings):
    rules = element("json.JsonConfigurationSetting", **{"seriesEnabled": "true"} | (rules or {}))
    return element(
        "json.JsonConfiguration", **{"name": name, "path": "http://127.0.0.1/a", "settings": rules} | settings
    )


def json_job(*configurations, **settings):
    defaults = {"name": "plant", "enabled": "true", "cronExpression": "0 0/5 * * * ?"}
    return element("json.JsonJobConfig", **defaults | settings, configurations="".join(configurations))


@pytest.fixture
def imported(project):
    """Imports an export, checks that each job loads, and gives the jobs by name and the notes."""

    def run(text):
        result = project.cli("import", project.write("export.xml", text))
        folders = [project.folder / line for line in result.stdout.splitlines()]
        for folder in folders:
            load_job(folder)
        return {folder.name: YAML(typ="safe").load(folder / "job.yaml") for folder in folders}, result.stderr

    return run


def test_an_imported_file_job_runs(project, imported):
    file = project.write_lines("data.txt", [{"id": "A", "t": "2024-01-02 03", "v": 1, "s": "x"}])
    rules = {"jsonPath": "$.*", "entityField": "id", "renamedFields": entry("v", "level")}
    rules |= {"timeEnabled": "true", "timeField": "t", "timeFormat": "yyyy-MM-dd HH", "timeZone": "GMT+02:00"}
    rules |= {"propertyEnabled": "false", "propertyDefaultType": "stale"}
    settings = configuration(rules=rules, protocol="FILE", path=file, format="JSON_LINES", deleteFileOnUpload="true")
    jobs, _ = imported(json_job(settings, defaultTags=entry("site", "north")))
    assert jobs["plant"]["schedule"] == "0 0/5 * * * ?"
    assert jobs["plant"]["source"]["delete"] is True
    result = project.cli("run", "user_scripts/plant", "--dry-run", "--format", "commands")
    assert fields(result.stdout) == fields("series e:a d:2024-01-02T01:00:00.000Z t:site=north m:level=1")


def test_an_imported_http_job_polls_each_item_and_doubles_no_point(project, imported):
    rules = {"jsonPath": "$['${ITEM}']", "defaultEntity": "${HOST}", "customTags": entry("hall", "${ITEM}")}
    rules |= {"timeEnabled": "true", "timeField": "$.at", "timeFormat": "milliseconds"}
    items = xml(name="halls", type="TEXT", entities=xml(string="east") + xml(string="far west"))
    with web_server({"*": {"at": 1_700_000_000_000, "east": {"v": 1}, "far west": {"v": 2}}}) as server:
        imported(json_job(configuration(rules=rules, path=server.url + "/${ITEM}", entitySet=items)))
        project.cli("run", "user_scripts/plant")
        project.cli("run", "user_scripts/plant")
    assert sorted(server.targets) == ["/east", "/east", "/far%20west", "/far%20west"]
    stored = project.query("select entity, tags->>'hall', value from points order by value")
    assert stored == [("127.0.0.1", "east", 1), ("127.0.0.1", "far west", 2)]


def test_a_shared_pool_reaches_both_jobs_without_its_secrets(project, imported):
    pool = xml(protocol="HTTPS", server="127.0.0.1", port=8443, maxTotal=4, soTimeout=15, soLinger=3)
    pool += xml(authType="BASIC", userName="me", password="hunter2")
    first = configuration(path="/a", connectionPoolConfig=pool, httpHeaders=entry("X-Api-Key", "hunter3"))
    reference = f'<connectionPoolConfig reference="../../{CLASS}.json.JsonConfiguration[1]/connectionPoolConfig"/>'
    second = configuration("two", path="/b").replace("<path>", f"{reference}<path>")
    jobs, notes = imported(json_job(first, second))
    assert jobs["plant-two"]["source"]["pool"] == {
        "base_url": "https://127.0.0.1:8443",
        "max_connections": 4,
        "timeout": 15,
        "auth": {"type": "basic", "username": "me", "password": "${ENV.PLANT_TWO_PASSWORD:-unset}"},
    }
    assert "PLANT_ONE_X_API_KEY_HEADER" in notes
    assert "connectionPoolConfig/soLinger" in notes
    assert "hunter" not in notes + (project.folder / "user_scripts/plant-one/job.yaml").read_text()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"type": "TEXT", "discardDuplicates": "true"}, {"items": ["http://127.0.0.1/x"], "discard_duplicates": True}),
        (
            {"type": "URL", "contentFormat": "JSON", "jsonPath": "$.a"},
            {"url": "http://127.0.0.1/x", "json_path": "$.a"},
        ),
        ({"type": "QUERY"}, {"items": []}),
    ],
)
def test_item_lists_are_converted(imported, settings, expected):
    items = xml(name="hosts", entities=xml(string="http://127.0.0.1/x"), **settings)
    jobs, _ = imported(json_job(configuration(path="${ITEM}/state", entitySet=items)))
    assert jobs["plant"]["source"]["item_list"] == expected


def test_what_is_not_carried_over_is_listed_and_kept_in_the_job_file(project, imported):
    rules = {"rawCommands": xml(string="x"), "customTags": entry("a", "${LOOKUP('sites', id)}")}
    settings = configuration(rules=rules, enableWebDriver="true", driverScript="driver.get(url);", format="SOCRATA")
    job = json_job(settings, enabled="false", cronExpression="0 0 8 ? * 2-6")
    jobs, notes = imported(xml(list=job + element("jdbc.JdbcJobConfig", name="sql\nsource: x")))
    assert jobs["plant"]["schedule"] == {"cron": "0 0 8 ? * 2-6", "enabled": False}
    folder = project.folder / "user_scripts/plant"
    assert (folder / "driver-script.java").read_text() == "driver.get(url);"
    for word in "Selenium", "SOCRATA", "rawCommands", "'sites'", "Sunday", "JdbcJobConfig":
        assert word in notes
        assert word in (folder / "job.yaml").read_text()


def test_a_setting_that_cannot_work_is_kept_and_named(project):
    export = json_job(configuration(rules={"defaultEntity": "${id?cap_first}"}))
    assert "Mend mapping 1's `default_entity`" in project.cli("import", project.write("e.xml", export)).stderr
    assert "?cap_first" in project.cli("check", "user_scripts/plant", status=2).stderr


def test_a_kafka_job_is_converted(imported):
    properties = entry("client.id", "me") + entry("max.poll.records", 5)
    consumer = xml(servers="127.0.0.1:1, 127.0.0.1:2", securityProtocol="SSL", properties=properties)
    settings = {"topicName": "t", "messageFormat": "NETWORK", "offsetResetStrategy": "LAST_N", "lastCount": 9}
    configurations = element("kafka.KafkaConfiguration", **settings)
    job = element("kafka.KafkaJobConfig", name="k", consumerConfiguration=consumer, configurations=configurations)
    jobs, notes = imported(job)
    source = {"type": "kafka", "servers": ["127.0.0.1:1", "127.0.0.1:2"], "topic": "t", "offset_reset": "last_n"}
    source |= {"last_count": 9, "ignore_invalid": False, "tls": {}, "properties": {"client.id": "me"}}
    assert jobs["k"] == {"source": source, "process": {"type": "commands"}}
    assert "max.poll.records" in notes


def test_names_become_distinct_folders_inside_the_output_folder(imported):
    jobs, _ = imported(xml(list=json_job(configuration(), name="../a b") + json_job(configuration(), name="A/b")))
    assert list(jobs) == ["a-b", "A-b-2"]


def test_an_existing_folder_stops_the_whole_import(project):
    kept = project.write("jobs/plant-two/job.yaml", "mine")
    export = project.write("e.xml", json_job(configuration(), configuration("two")))
    assert "Nothing was written" in project.cli("import", export, "--out", "jobs", status=2).stderr
    assert kept.read_text() == "mine"
    assert not (project.folder / "jobs/plant-one").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json_job(configuration())[:-30], "cannot be read as XML"),
        ('<!DOCTYPE list [<!ENTITY a "b">]>' + json_job(configuration(), name="&a;"), "DOCTYPE"),
        (json_job(configuration(rules={"depth": "deep"})), "<depth> should be a whole number"),
        (element("jdbc.JdbcJobConfig", name="sql"), "Only JSON and Kafka jobs"),
        ("<html></html>", "no format that can be imported"),
    ],
)
def test_a_file_that_is_no_usable_export_says_why(project, text, cause):
    assert cause in project.cli("import", project.write("e.xml", text), status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_saved_with_a_byte_order_mark_reads_the_same(imported, encoding):
    assert list(imported(json_job(configuration(), name="Köln").encode(encoding))[0]) == ["Köln"]


def test_every_published_export_imports_and_passes_check(shared, project):
    exports = sorted((shared / "cases/exports").glob("*.xml"))
    assert len(exports) >= 6
    for export in exports:
        for folder in project.cli("import", export).stdout.splitlines():
            project.cli("check", folder)


@pytest.mark.parametrize(("export", "case"), [("json-bls", "docs-04-bls"), ("kafka-json", "docs-12-kafka-json")])
def test_a_published_export_gives_its_published_commands(shared, imported, export, case):
    (job,) = imported((shared / f"cases/exports/{export}.xml").read_bytes())[0].values()
    folder = shared / "cases/mapping" / case
    output = run_mapping(json.loads((folder / "input.json").read_text()), *job["process"]["mappings"])
    assert fields(commands_of(output)) == fields((folder / "expected.txt").read_text())


def test_an_item_list_that_only_the_mappings_use_is_kept(project, imported):
    rules = {"jsonPath": "$['${ITEM}']", "defaultEntity": "${ITEM}"}
    items = xml(name="halls", type="TEXT", entities=xml(string="east") + xml(string="west"))
    with web_server({"*": {"east": {"v": 1}, "west": {"v": 2}}}) as server:
        imported(json_job(configuration(rules=rules, path=server.url, entitySet=items)))
        project.cli("run", "user_scripts/plant")
    assert project.query("select entity, value from points order by value") == [("east", 1), ("west", 2)]


def test_a_pool_may_take_its_protocol_and_numbers_from_the_environment(project, imported, monkeypatch):
    with web_server({"/a": {"v": 1}}) as web:
        for name, value in {"Scheme": "HTTP", "PORT": web.server_port, "COUNT": 5}.items():
            monkeypatch.setenv(name, str(value))
        pool = xml(protocol="${ENV.Scheme}", server="127.0.0.1", port="${ENV.PORT}", sslSkip="${ENV.SKIP}")
        pool += xml(maxTotal="${ENV.COUNT}", soTimeout="${ENV.COUNT}")
        jobs, notes = imported(json_job(configuration(path="/a", connectionPoolConfig=pool)))
        project.cli("run", "user_scripts/plant")
    assert jobs["plant"]["source"]["pool"]["base_url"] == "${ENV.Scheme}://127.0.0.1:${ENV.PORT}"
    assert project.query("SELECT value FROM points") == [(1,)]
    assert "connectionPoolConfig/sslSkip" in notes


@pytest.mark.parametrize("payload", ['{"site": "n", "password": "hunter4"}', "site=n&amp;client_secret=hunter4"])
def test_secrets_in_a_url_or_payload_are_not_copied(imported, payload):
    path = "http://me:hunter2@127.0.0.1/a?key=rpm&amp;api_key=hunter3&amp;token=${ITEM}"
    items = xml(type="TEXT", entities="a")
    jobs, notes = imported(json_job(configuration(path=path, payloadMethod="POST", payload=payload, entitySet=items)))
    assert jobs["plant"]["source"]["url"] == (
        "http://me:${ENV.PLANT_URL_PASSWORD:-unset}@127.0.0.1/a?key=rpm&api_key=${ENV.PLANT_URL_API_KEY:-unset}"
        "&token=${ITEM}"
    )
    assert "hunter" not in json.dumps(jobs) + notes
