from datetime import UTC, datetime

import pytest

from pointsmith import JobError
from pointsmith.base.secrets import redact
from pointsmith.jobs.loader import describe_job, load_job, load_processing

JOB = "source:\n  type: file\n  path: inbox\nprocess:\n  script: parser.py\n"


def load(project, text, **options):
    project.write("pumps/parser.py", "app.ProcessJson()")
    return load_job(project.write("pumps/job.yaml", text).parent, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (JOB + "max_reject: 3\n", "job.yaml:6: max_reject: there is no such setting. Did you mean 'max_rejects'?"),
        (JOB + "sink: []\n", "Did you mean 'sinks'?"),
        (JOB + "  shema: a.json\n", "job.yaml:6: process.shema: there is no such setting. Did you mean 'schema'?"),
        (
            JOB + "limits:\n  depth: 3\n  second: 1\n",
            "job.yaml:8: limits.second: there is no such setting. Did you mean 'seconds'?",
        ),
        (JOB + "limits: {seconds: soon}\n", "job.yaml:6: limits.seconds: 'soon' is not a length of time"),
        (JOB + "timezone: Europe/Berln\n", "Did you mean 'Europe/Berlin'?"),
        (JOB + "on_duplicate: replce\n", "Did you mean 'replace'?"),
        (
            JOB + "sinks:\n  - type: store\n  - type: stor\n",
            "job.yaml:8: sinks[1].type: No plugin adds the sink 'stor'. Did you mean 'store'?",
        ),
        (JOB + "name: ${ENV.NO_SUCH_NAME}\n", "job.yaml:6: name: the environment variable NO_SUCH_NAME is not set"),
        (JOB + "process: {}\n", "job.yaml:6:1: not valid YAML: found duplicate key"),
        (JOB.replace("path", "pth"), "job.yaml:3: source.pth: there is no such setting. Did you mean 'path'?"),
        (JOB.replace("  path: inbox\n", ""), "job.yaml:1: source.path: this setting is required"),
        (JOB.replace("  path", "\tpath"), "Indent with spaces"),
        (JOB.replace("parser", "missing"), "missing.py"),
        ("process: {}\n", "source: this block is required"),
        ("", "should hold settings"),
    ],
)
def test_a_wrong_job_file_is_an_error_with_its_line(project, text, expected):
    with pytest.raises(JobError) as caught:
        load(project, text)
    assert expected in str(caught.value)


def test_a_job_file_saved_on_windows_reads_the_same(project):
    job = load(project, ("\ufeff" + JOB + "name: no\nlimits: {message_size: 1MiB}\n").replace("\n", "\r\n").encode())
    assert (job.name, job.context.limits.message_size) == ("no", 2**20)


@pytest.mark.parametrize("time", ["2040-01-01 10:00:00 +02:00", "2040-01-01T08:00:00Z", "2040-01-01 08:00:00 Z"])
def test_a_time_may_have_a_space_before_its_offset(project, time):
    job = load(project, JOB + f"valid_times:\n  latest: {time}\n")
    assert job.settings.valid_times.latest == datetime(2040, 1, 1, 8, tzinfo=UTC)


def test_defaults(project):
    job = load(project, JOB)
    assert (job.name, list(job.sinks), job.max_rejects) == ("pumps", ["store"], 100)
    assert job.samples == project.folder.parent / "samples" / "pumps"


def test_the_environment_is_read_and_its_secrets_are_hidden(project, monkeypatch):
    monkeypatch.setenv("SITE", "north")
    monkeypatch.setenv("API_TOKEN", "t0p/secret")
    job = load(project, JOB + "name: ${ENV.SITE}-${ENV.UNSET_LINE:-1}\nparams: {a: '${ENV.API_TOKEN}'}\n")
    assert job.name == "north-1"
    assert redact("north t0p/secret t0p%2Fsecret") == "north *** ***"
    assert redact("at https://me:pw@host/x?api_key=12&page=2") == "at https://me:***@host/x?api_key=***&page=2"


def test_trying_a_job_needs_neither_its_source_nor_its_secrets(project):
    job = project.job(source={"type": "kafka", "servers": "${ENV.NO_SUCH_NAME}", "topic": "plant"})
    assert load_processing(job).topic == "plant"


def test_input_replaces_the_source_is_remembered_and_deletes_nothing(project):
    job = project.job(source={"type": "file", "path": "nowhere", "each": "/items", "delete": True})
    file = project.write("odd [name]/${a}.json", {"items": [{"v": 1}, {"v": 2}]})
    for _ in range(2):
        project.cli("run", job, "--input", file.relative_to(project.folder))
    assert project.query("SELECT value FROM points") == [(1,), (2,)]
    assert file.exists()


def test_a_number_keeps_its_spelling_where_text_is_wanted(project):
    project.write("007/1.10.json", {"v": 1})
    job = """
        params: {factor: 1.50}
        batch_size: 1_000
        source: {type: file, path: "../007/${ITEM}.json", item_list: [1.10], topic: 007}
        process:
          - {topic: 007, type: mapping, mappings: [{custom_tags: {fw: 1.10}}]}
    """
    project.cli("run", project.write("job/job.yaml", job))
    assert project.query("SELECT tags->>'fw' FROM points") == [("1.10",)]
    project.write("job/parser.py", "app.WritePoint('v', 2 * app.Params['factor'])")
    scripted = project.write("job/job.yaml", "params: {factor: 1.50}\nprocess: {script: parser.py}")
    assert project.cli("try", scripted, "007/1.10.json", "--format=jsonl").records[0]["value"] == 3


def test_each_build_of_a_description_has_parts_of_its_own(project):
    described = describe_job(project.job(sinks=[{"type": "file", "path": "out.jsonl"}]))
    first = described.build()
    first.context.columns["left"] = {}
    first.context.outputs.add("left")
    second = described.build()
    assert second.source is not first.source and second.sinks["file"] is not first.sinks["file"]
    assert second.blocks[0].processor is not first.blocks[0].processor
    assert second.blocks[0].processor.job is second.context and second.source.job.outputs is second.context.outputs
    assert (second.context.columns, second.context.outputs) == ({}, {str(project.folder / "job/out.jsonl")})


def test_a_description_outlasts_a_broken_change_of_its_files(project):
    pools = project.write("job/pools.yaml", "api: {base_url: 'http://127.0.0.1:1'}")
    described = describe_job(project.job(source={"type": "http", "pool": "api", "url": "/"}))
    for file in pools, pools.with_name("parser.py"), pools.with_name("job.yaml"):
        file.write_text("{ (")
    assert described.build().source.settings.pool == "api"
