import json
import re

import pytest

from pointsmith import Batch, library
from pointsmith.authoring.capture.redaction import Redactor
from pointsmith.authoring.capture.saving import capture
from pointsmith.authoring.capture.shapes import fields_of
from pointsmith.jobs.loader import load_processing
from tests.support.history import PUSH, feed, now
from tests.support.kafka import built_in_kafka as built_in_kafka

pytestmark = pytest.mark.usefixtures("fakes")

ALARMS = """\
app.Entity = input.Json["id"]
if input.Json["v"] > 100:
    app.WritePoint("alarm", True)
if input.Json["v"] < 0:
    app.Reject(f"{input.Json['id']} gives {input.Json['v']}")
app.WritePoint("v", input.Json["v"])
"""
DELTAS = """\
app.Entity = device = str(input.Json["id"])
if device in app.State:
    if input.Json["v"] < app.State[device]:
        app.WritePoint("reset", True)
    app.WritePoint("delta", input.Json["v"] - app.State[device])
app.State[device] = input.Json["v"]
"""


def job_with(project, script, **settings):
    return project.job(script, name="user_scripts/plant", **{"source": PUSH} | settings)


def samples(project):
    return {file.name: file.read_bytes() for file in (project.folder / "samples/plant").iterdir()}


def messages(project):
    files = (data for name, data in samples(project).items() if ".meta." not in name and ".expected." not in name)
    return [json.loads(line) for data in files for line in data.splitlines()]


def test_it_writes_the_fewest_messages_that_cover_the_job_and_then_only_what_is_new(project):
    job = job_with(project, ALARMS)
    plain = [{"id": f"m{number}", "v": number} for number in range(20)]
    needed = [{"id": "a", "v": 101}, {"id": "b1", "v": -1}, {"id": "c", "v": 1, "rssi": -60}, {"id": "d"}]
    feed(job, *plain, *needed, {"id": "b2", "v": -7.5})

    said = project.cli("capture", "plant")
    assert sorted(messages(project), key=str) == needed
    assert "4 samples added from 25 messages" in said.stderr
    assert "production data" in said.stderr
    assert "6 of 6 lines reached" in project.cli("test", "--coverage").stdout

    before = samples(project)
    assert "nothing new" in project.cli("capture", job).stderr
    assert samples(project) == before

    start = now()
    feed(job, {"id": "e", "v": 1, "rssi": None}, {"id": "f", "v": 1, "fw": "2"}, plain[0])
    tested = project.cli("test")
    assert "no sample covers 2 shapes seen in the latest 28 messages" in tested.stdout
    assert "like a sample, but with /fw (text)" in tested.stdout
    assert "more to cover" in project.cli("capture", job, "--since", start, "--count", 1).stderr
    assert list(library.capture(job).samples.values()) == ["1 shape"]
    assert samples(project).items() > before.items()
    assert library.run_tests().gaps == []


def test_a_job_with_state_gets_the_messages_that_lead_up_to_a_line(project):
    job = job_with(project, DELTAS, source={"type": "file", "path": "../../inbox/*"})
    readings = [{"id": device, "v": value} for value in (5, 9, 2) for device in range(12)]
    project.write_lines("inbox/a.jsonl", readings)
    project.cli("run", job, "--workers", 1)

    project.cli("capture", job)
    first, second = messages(project)
    assert first["id"] == second["id"]
    assert second["v"] < first["v"]
    assert "6 of 6 lines reached" in project.cli("test", "--coverage").stdout


def test_a_timers_lines_are_covered_by_messages_that_are_far_enough_apart(project):
    project.write(
        "user_scripts/plant/init.py",
        "def quiet(name, data):\n    app.WritePoint('quiet', 1)\napp.TimerProcessor = quiet",
    )
    process = {"script": "parser.py", "init": "init.py"}
    settings = {"source": {"type": "file", "path": "../../inbox/*"}, "transforms": [{"type": "silence", "after": "1h"}]}
    job = job_with(project, "app.SetTimer('quiet', 0.000001)", process=process, **settings)
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    project.cli("run", job)

    assert "1 sample added from 2 messages" in project.cli("capture", job).stderr
    assert "init.py: 3 of 3 lines reached" in project.cli("test", "--coverage").stdout


def test_kafka_is_read_again_and_odd_messages_pass_at_once_without_their_credentials(project, built_in_kafka):
    topic = built_in_kafka.topic()
    odd = [
        b"\xff\x00",
        b" ",
        b"",
        None,
        b'{"v":',
        b'{\n"v": 1\n}',
        b'\xef\xbb\xbf{"w": 1}',
        b'{"v": "\\ud800"}',
        b"[" * 5000,
    ]
    topic.send(*odd, key=b"\xfe", headers={"Authorization": "Bearer abcdef", "site": "north"})
    job = job_with(project, 'app.Entity = input.Headers["site"]\napp.ProcessJson()', source=topic.source(group=True))
    project.cli("run", job, "--workers", 1, status=3)

    project.cli("capture", job)
    saved = samples(project)
    assert {b'{\n"v": 1\n}', b'{"v":', b"\xff\x00"} <= set(saved.values())
    assert b"abcdef" not in b"".join(saved.values())
    assert "1 record" in project.cli("test").stdout
    assert "nothing new" in project.cli("capture", job).stderr


def test_a_redacted_value_is_in_no_file(project):
    job = job_with(project, 'app.Entity = input.Json["user"]["mail"]\napp.ProcessJson()')
    feed(job, {"user": {"mail": "ann@example.org", "pin": 123456}, "note": "from ann@example.org", "v": 1.5})

    assert "No message has /user/email" in project.cli("capture", job, "--redact", "/user/email", status=2).stderr
    assert not (project.folder / "samples").exists()
    project.cli("capture", job, "--redact", "/user/*")
    assert messages(project) == [{"user": {"mail": "redacted-1", "pin": 0}, "note": "from redacted-1", "v": 1.5}]
    assert not any(secret in data for data in samples(project).values() for secret in (b"ann@", b"123456"))
    project.cli("test")
    assert "nothing new" in project.cli("capture", job, "--redact", "/user/*").stderr


def test_redaction_reaches_topics_keys_and_headers_and_refuses_what_it_cannot_read():
    redactor = Redactor(["/id"])
    given = {"origin": "cars/W0L7/gps", "topic": "cars/W0L7/gps", "keys": [b"W0L7"], "headers": [{"car": "is W0L7"}]}
    redactor.learn(message := Batch(payloads=[b'{"id": "W0L7", "v": 1.10}'], **given))

    safe = redactor.redacted(message)
    assert safe.payloads == [b'{"id":"redacted-1","v":1.10}']
    assert "W0L7" not in repr(safe)
    assert redactor.redacted(Batch(payloads=[b"online"], **given)).topic == "cars/redacted-1/gps"
    assert redactor.redacted(Batch(payloads=[b'{"id": "other'], **given)) is None


def test_redaction_reaches_equal_numbers_and_a_short_number_in_the_topic():
    redactor, payload = Redactor(["/id", "/pin"]), b'{"id": 17, "pin": "123456", "copy": [123456], "v": 17}'
    redactor.learn(message := Batch(payloads=[payload], origin="cars/17", topic="cars/17"))

    safe = redactor.redacted(message)
    assert json.loads(safe.payloads[0]) == {"id": 0, "pin": "redacted-2", "copy": [0], "v": 17}
    assert safe.topic == "cars/redacted-1"


def test_a_redacted_id_leaves_the_topic_of_a_device_whose_data_is_not_among_the_samples(project):
    job = load_processing(job_with(project, "app.ProcessJson()"))
    sent = {"cars/W0L7/gps": b'{"id": "W0L7"}', "cars/K9X2/state": b'{"on": true}', "cars/K9X2/gps": b'{"id": "K9X2"}'}
    batches = [Batch(payloads=[payload], origin=topic, topic=topic, times=[0]) for topic, payload in sent.items()]

    assert len(capture(job, batches, 50, ["/id"], print).samples) == 2
    assert not re.search("k9x2|w0l7", repr(samples(project)), re.IGNORECASE)


@pytest.mark.parametrize(
    ("one", "other", "are_equal"),
    [
        (b'{"a": 1, "b": [1]}', b'{"b": [2.5, 3], "a": 0.5}', True),
        (b'{"2026-01-01T00:00:00Z": 1}', b'{"1767225600": 2}', True),
        (b'{"a4:c1:38:00:11:22": 1}', b'{"0x00158d0001a2b3c4": 2}', True),
        (b'{"a": 1}', b'{"a": "1"}', False),
        (b'{"temp1": 1}', b'{"temp2": 1}', False),
        (b'{"a": []}', b'{"a": [1]}', False),
    ],
)
def test_a_shape_is_the_fields_and_their_types(one, other, are_equal):
    assert (fields_of(one) == fields_of(other)) == are_equal


def test_diff_saves_a_difference_as_a_case_once(project):
    job = job_with(project, "app.WritePoint('temp', input.Json['f'] + 0)")
    feed(job, {"f": 212}, {"f": 32}, {"f": "50"})
    project.write("user_scripts/plant/parser.py", "app.WritePoint('temp', (float(input.Json['f']) - 32) * 5 / 9)")

    assert "Saved samples/plant/diff-temp.json" in project.cli("diff", job, "--save-sample", status=1).stderr
    saved = samples(project)
    assert json.loads(saved["diff-temp.expected.jsonl"])["value"] == 100
    assert json.loads(saved["diff-now-passing.json"]) == {"f": "50"}
    project.cli("test")
    assert "among the samples already" in project.cli("diff", job, "--save-sample", status=1).stderr
    assert samples(project) == saved


def test_a_saved_difference_has_the_earlier_message_that_its_state_needs(project):
    job = job_with(project, DELTAS)
    feed(job, *({"id": device, "v": value} for value in (5, 9) for device in "abc"))
    project.write("user_scripts/plant/parser.py", DELTAS.replace("- app.State[device]", "- app.State[device] + 1"))

    project.cli("diff", job, "--save-sample", status=1)
    assert messages(project) == [{"id": "a", "v": 5}, {"id": "a", "v": 9}]
    assert json.loads(samples(project)["diff-delta.expected.jsonl"])["value"] == 5


def test_a_damaged_journal_fails_no_test_run(project):
    job = job_with(project, ALARMS)
    feed(job, {"id": "a", "v": 1})
    project.cli("capture", job)
    [journal] = project.folder.glob("*.journal/*.sqlite")
    journal.write_bytes(b"not a database" * 1000)
    assert project.cli("test").stderr == "1 passed\n"


def test_without_history_it_says_what_to_do(project):
    job = job_with(project, ALARMS, history=0)
    assert "Run it first" in project.cli("capture", job, status=2).stderr
    feed(job, {"id": "a", "v": 1})
    assert "history: 7d" in project.cli("capture", job, status=2).stderr


def test_redaction_reaches_another_letter_case():
    redactor, payload = Redactor(["/eui"]), b'{"eui": "70B3D57E", "id": "eui-70b3d57e"}'
    redactor.learn(message := Batch(payloads=[payload], origin="up/70b3d57e", topic="up/70b3d57e"))
    redactor.learn_names(Batch(payloads=[b'{"eui": "AABBCCDD"}'], origin="o", topic="up/aabbccdd"))

    safe = redactor.redacted(message)
    assert (json.loads(safe.payloads[0]), safe.topic) == (
        {"eui": "redacted-1", "id": "eui-redacted-1"},
        "up/redacted-1",
    )
    assert redactor.redacted(Batch(payloads=[b"on"], origin="o", topic="up/aabbccdd")).topic == "up/redacted-2"


def test_differences_are_redacted(project):
    job = job_with(project, 'app.WritePoint("v", input.Json["v"])')
    feed(job, {"mail": "ann@example.org", "v": 1})
    job_with(project, 'app.WritePoint("v", input.Json["v"] * 2)')

    assert "--save-sample" in project.cli("diff", job, "--redact", "/mail", status=2).stderr
    assert "No message has /to" in project.cli("diff", job, "--save-sample", "--redact", "/to", status=2).stderr
    project.cli("diff", job, "--save-sample", "--redact", "/mail", status=1)
    assert messages(project) == [{"mail": "redacted-1", "v": 1}]
    project.cli("test")


def test_an_equal_payload_on_another_topic_is_saved_too(project):
    job = job_with(project, 'app.WritePoint("v", 1)')
    feed(job, {"v": 1})
    job_with(project, 'app.WritePoint("v", 2)')
    difference = library.diff(job)

    for topic, said in ("a", "Saved"), ("b", "Saved"), ("a", "already"), ("b", "already"):
        difference.series[0].examples[0].message.topic = topic
        assert said in library.save_differences(job, difference)[0]
