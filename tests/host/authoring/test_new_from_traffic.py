import base64
import json
from contextlib import closing
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pointsmith import Batch, library
from pointsmith.authoring.traffic.blocks import draft_traffic
from pointsmith.authoring.traffic.mosquitto_sub import read_mosquitto_sub
from pointsmith.authoring.traffic.urls import source_blocks
from tests.support.http import Reply, web_server
from tests.support.kafka import built_in_kafka as built_in_kafka
from tests.support.mqtt import PASSWORD, USER, Mosquitto
from tests.support.mqtt import mqtt as mqtt

T, P = {"temp": 21.5, "hum": 40}, {"power": 3, "volts": 230}


def job_file(name="plant"):
    return YAML(typ="safe").load(Path("user_scripts", name, "job.yaml"))


def written():
    return "".join(file.read_text() for top in ("user_scripts", "samples") for file in Path(top).rglob("*.*"))


def series(topic, message):
    result = library.process("user_scripts/plant", message, topic=topic)
    return result.rejects[0].stage if result.rejects else {(p.entity, p.name, *p.tags.values()) for p in result.points}


def draft(traffic):
    payloads = ((topic, each if isinstance(each, bytes) else json.dumps(each).encode()) for topic, each in traffic)
    return draft_traffic([Batch(payloads=[p], origin=t, topic=t, times=[n]) for n, (t, p) in enumerate(payloads)])


@pytest.mark.parametrize(
    ("traffic", "expected"),
    [
        (
            {"tele/a/SENSOR": T, "tele/b/SENSOR": T, "tele/a/STATE": P, "tele/a/LWT": b"Online"},
            {"tele/+/SENSOR": "levels[1]", "tele/+/STATE": "levels[1]", "tele/+/LWT": "levels[1]"},
        ),
        (
            {"plant/pumps/1": P, "plant/pumps/2": P, "plant/rooms/1": T, "plant/pumps/1/status": b"online"},
            {"plant/pumps/+": "levels[2]", "plant/rooms/+": "levels[2]", "plant/pumps/+/status": "levels[2]"},
        ),
        ({"site/north/d1/data": T, "site/south/d2/data": T}, {"site/+/+/data": "levels[2]"}),
        ({"home/hall/temperature": 21, "home/hall/lux": 3, "home/attic/lux": 9}, {"home/+/+": "levels[1]"}),
        ({"temperature/hall": 21, "temperature/attic": 9}, {"temperature/+": "levels[1]"}),
        ({"plant/gw1/up": {"device_id": "a", "v": 1}}, {"plant/+/up": 'input.Json["device_id"]'}),
    ],
)
def test_topics_are_grouped_and_a_level_is_the_device(traffic, expected):
    drafted = draft(traffic.items())
    scripts = {block["topic"]: drafted.files[block["script"]] for block in drafted.blocks}
    assert {topic: text.split("app.Entity = ")[1].split("\n")[0] for topic, text in scripts.items()} == expected


def test_a_device_that_sends_its_fields_in_turn_is_one_kind():
    assert len(draft([("z/a", T), ("z/a", P), ("z/b", T)]).blocks) == 1


def test_a_block_that_takes_any_bytes_hides_no_other_blocks_rejects():
    blocks = draft([("z/a", T), ("z/b", T), ("z/cam", b"\xff\xd8\x00"), ("z/a", b"\xff")]).blocks
    assert blocks[1:] == [{"topic": "z/cam", "type": "skip"}]


PRINTED = """\
z/Living room {"temp": 21.5, "hum": 40}
z/Living room/availability online
z/hall {
  "temp": 19, "hum": 45
}
z/plug {"power": 3, "volts": 230}
z/plug/availability (null)
z/plug/relay/0 1
z/hall {"temp":
"""


def test_what_mosquitto_sub_printed_becomes_a_job(project):
    said = project.cli("new", "plant", "--from", "-", stdin=PRINTED).stderr
    assert "The job rejects 1 of 6 messages tried" in said
    assert job_file()["source"] == {"type": "mqtt", "host": "localhost", "topic": "z/#"}
    project.cli("test")
    assert series("z/attic", T) == {("attic", "temp"), ("attic", "hum")}
    assert series("z/lamp", P) == {("lamp", "power"), ("lamp", "volts")}
    assert series("z/lamp/availability", b"offline") == {("lamp", "availability")}
    assert series("z/lamp/relay/0", 0) == {("lamp", "relay.0")}
    assert series("z/lamp/availability", b'{"cut') == "schema"


@pytest.mark.parametrize(
    "saved",
    [lambda text: text.replace("\n", "\r\n").encode("utf-16"), lambda text: ("\ufeff\n" + text.strip()).encode()],
)
def test_it_is_read_however_it_was_saved(project, saved):
    def read(content):
        return [(each.topic, each.payloads) for each in read_mosquitto_sub(project.write("log.txt", content), None)]

    assert read(saved(PRINTED)) == read(PRINTED)


@pytest.mark.parametrize(
    "text",
    [
        '{"url": "a/b c"}\n',
        "2026/01/01 12:00 {}\n",
        "a,b\n1,2\n",
        "12\n13\n",
        "",
        'cut {"v": 0}}\n{"v": 1}\n{"v": 2}\n',
    ],
)
def test_other_files_are_not_taken_for_it(project, text):
    assert read_mosquitto_sub(project.write("a.txt", text), None) is None


def test_mqtts_signs_in_and_the_job_only_names_the_password(project, mqtt, monkeypatch):
    mqtt.send(T, topic="plant/a/data", retain=True)
    files = mqtt.certificates
    tls = {"ca_file": files.ca, "cert_file": files.client_cert, "key_file": files.client_key}
    options = [word for name, path in tls.items() for word in ("--set", f"tls.{name}={path}")]
    url = f"mqtts://{USER}:{PASSWORD}@127.0.0.1:{mqtt.secure_port}/$share/group/plant/#"

    said = project.cli("new", "plant", "--from", url, "--seconds", 1, *options).stderr
    assert PASSWORD not in written() + said
    assert "PLANT_PASSWORD" in said
    assert series("plant/b/data", T) == {("b", "temp"), ("b", "hum")}
    assert "2 records" in project.cli("test").stdout
    assert "$share" not in mqtt.log
    monkeypatch.setenv("PLANT_PASSWORD", PASSWORD)
    project.cli("check", "plant", "--connect")


def test_a_silent_broker_and_a_wrong_url_write_nothing(project, mqtt):
    def refused(url, status):
        return project.cli("new", "plant", "--from", url, "--seconds", 0.1, status=status).stderr

    assert "No message came" in refused(f"mqtt://127.0.0.1:{mqtt.port}/#", 1)
    assert "not a topic filter" in refused(f"mqtt://127.0.0.1:{mqtt.port}/#/a", 2)
    assert "No source reads amqp://" in refused("amqp://127.0.0.1/a", 2)
    assert "names no topic" in refused("kafka://127.0.0.1:1", 2)
    assert "hunter" not in refused("mqtt://ann:hunter/2@127.0.0.1/#", 2)
    assert not Path("user_scripts").exists()


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:1"])
def test_an_at_sign_in_a_query_does_not_change_the_host(address):
    source = source_blocks(f"http://{address}?token=k3y-text&to=ann@127.0.0.2", "plant", {}).for_job
    assert source == {"type": "http", "url": f"http://{address}?token=${{ENV.PLANT_TOKEN}}&to=ann@127.0.0.2"}


def test_kafka_kinds_are_told_apart_by_their_fields_and_the_key_is_the_device(project, built_in_kafka):
    topic = built_in_kafka.topic()
    topic.send(T, T, key=b"room-1")
    topic.send(P, P, key=b"meter-1")
    project.cli("new", "plant", "--from", f"kafka://{built_in_kafka.servers}/{topic.name}", "--count", 4)

    assert job_file()["source"] == topic.source(listen=True)
    assert [block["script"] for block in job_file()["process"]] == ["temp.py", "power.py"]
    result = library.process("user_scripts/plant", P, topic=topic.name, key="meter-2")
    assert {point.entity for point in result.points} == {"meter-2"}
    project.cli("test")


def test_an_http_response_is_cut_as_a_file_is_and_its_secrets_stay_out(project, monkeypatch):
    body = {"data": [{"device": f"d{number}", "ts": 1741939200, "v": number} for number in range(3)]}
    with web_server({"/now": body, "/gone": Reply(status=404), "/page": "<html>"}) as server:
        url = server.url.replace("//", "//ann:p%40ss-word@")
        project.cli("new", "plant", "--from", f"{url}/now?site=north&api_key=k3y-text")
        assert "ss-word" not in written()
        assert "k3y-text" not in written()
        assert job_file()["source"]["each"] == "/data"
        monkeypatch.setenv("PLANT_PASSWORD", "p@ss-word")
        monkeypatch.setenv("PLANT_API_KEY", "k3y-text")
        assert library.run("user_scripts/plant", workers=1).written["point"] == 3
        signed = "Basic " + base64.b64encode(b"ann:p@ss-word").decode()
        assert [(each.query["api_key"], each.headers["Authorization"]) for each in server.asked] == [
            ("k3y-text", signed)
        ] * 2
        assert "404" in project.cli("new", "other", "--from", f"{url}/gone", status=1).stderr
        assert "/page" in project.cli("new", "other", "--from", f"{url}/page", status=1).stderr
    project.cli("test")


def test_every_name_that_suggests_a_credential_stays_out_of_the_job():
    url = source_blocks("http://127.0.0.1:1/?jwt=jwt-text&code=c0de-text&author=ann", "p", {}).for_job["url"]
    assert url == "http://127.0.0.1:1/?jwt=${ENV.P_JWT}&code=${ENV.P_CODE}&author=ann"
    given = {"ssl.key.pem": "pem-text", "session.timeout.ms": "9000", "ssl.key.location": "/a"}
    blocks = source_blocks("kafka://127.0.0.1:1/t", "p", {f"properties.{name}": each for name, each in given.items()})
    assert blocks.for_job["properties"] == given | {"ssl.key.pem": "${ENV.P_PROPERTIES_SSL_KEY_PEM}"}


def test_a_broker_over_websockets(project, tmp_path):
    with closing(Mosquitto(tmp_path / "broker", websockets=True)) as broker:
        broker.send(T, topic="plant/a/data", retain=True)
        url = f"ws://127.0.0.1:{broker.websocket_port}/mqtt"
        assert "--set topic" in project.cli("new", "plant", "--from", f"{url}/plant/#", status=2).stderr
        project.cli("new", "plant", "--from", url, "--seconds", 2, "--set", "topic=plant/#")
    assert {"websocket": "/mqtt", "topic": "plant/#"}.items() <= job_file()["source"].items()
    secure = source_blocks("wss://127.0.0.1", "plant", {}).for_job
    assert secure == {"type": "mqtt", "host": "127.0.0.1", "tls": {}, "websocket": "/mqtt", "topic": "#"}
