"""Each recipe gives the records that its page shows, both from `try` and from a real broker."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.kafka import built_in_kafka as built_in_kafka
from tests.support.kafka import kafka as kafka
from tests.support.kafka import real_kafka as real_kafka
from tests.support.mqtt import mqtt as mqtt
from tests.support.project import ROOT
from tests.support.servers import wait_for

COOKBOOK = ROOT / "docs/cookbook"
RECIPES = sorted(page.stem for page in COOKBOOK.glob("*.md") if page.stem != "index")
MQTT_RECIPES = [name for name in RECIPES if "type: mqtt" in (COOKBOOK / f"{name}.md").read_text()]
FILE = re.compile(r"^```\w+\n(# (user_scripts/\S+)\n.*?)^```$", re.MULTILINE | re.DOTALL)
# A command or query, and what it prints. With no text block after it, it prints nothing.
EXAMPLE = re.compile(r"^```(sh|sql)\n(.*?)^```\n(?:```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


@dataclass
class Sample:
    command: str
    printed: str

    @property
    def arguments(self):
        return shlex.split(self.command.partition("<<")[0])[1:]

    @property
    def topic(self):
        return self.arguments[self.arguments.index("--topic") + 1]

    @property
    def text(self):
        return self.command.split("\n", 1)[1].removesuffix("EOF\n")


class Recipe:
    """Saves a page's files in the project, as its reader does."""

    def __init__(self, project, name):
        page = (COOKBOOK / f"{name}.md").read_text()
        files = [project.write(path, text) for text, path in FILE.findall(page)]
        [self.job] = [file for file in files if file.name == "job.yaml"]
        examples = EXAMPLE.findall(page)
        self.samples = [Sample(text, printed) for kind, text, printed in examples if kind == "sh"]
        self.queries = [(text, printed) for kind, text, printed in examples if kind == "sql"]
        assert self.samples

    def edit_job(self, old, new):
        text = self.job.read_text()
        assert old in text
        self.job.write_text(text.replace(old, new))


def test_the_index_lists_every_recipe():
    assert sorted(re.findall(r"^\| \[.*?\]\((.*?)\.md\)", (COOKBOOK / "index.md").read_text(), re.MULTILINE)) == RECIPES


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipes_commands_print_what_its_page_shows(project, name):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for sample in Recipe(project, name).samples:
        done = subprocess.run(["sh", "-c", sample.command], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, sample.printed), f"{sample.command}{done.stderr}"


def as_stored(record, arrived):
    """A printed record in the form of STORED. A time that is only the message's arrival becomes None."""
    time = datetime.fromisoformat(record["time"])
    value = record.get("value", record.get("text"))
    fields = record["entity"], record.get("name"), value, record.get("quality"), record["tags"]
    return *fields, None if arrived else time


def stored(project, since):
    points = (
        "SELECT entity, name, coalesce(digits::HUGEINT::VARCHAR, value::VARCHAR), text, quality, tags, time FROM points"
    )
    events = "SELECT entity, NULL, NULL, text, NULL, tags, time FROM events"
    return [
        (
            entity,
            name,
            json.loads(number) if number else text,
            quality,
            json.loads(tags),
            None if time > since else time,
        )
        for entity, name, number, text, quality, tags, time in project.query(f"{points} UNION ALL {events}")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", MQTT_RECIPES)
def test_a_recipe_stores_the_same_records_from_mosquitto(project, mqtt, name):
    recipe = Recipe(project, name)
    recipe.edit_job("port: 1883", f"port: {mqtt.port}")
    expected = [
        as_stored(record, arrived="--now" in sample.arguments)
        for sample in recipe.samples
        for record in project.cli(*sample.arguments, "--format", "jsonl", stdin=sample.text).records
    ]
    started = datetime.now().astimezone()
    log = project.folder / "log"
    with log.open("w") as file:
        listener = project.spawn("run", recipe.job, "--workers", 1, stderr=file)
    wait_for(lambda: "Listening" in log.read_text() or listener.poll() is not None, "the subscription")

    # Those that give no records go first, so that the last record shows that every message has been read.
    for sample in sorted(recipe.samples, key=lambda sample: bool(sample.printed)):
        mqtt.send(sample.text.strip().encode(), topic=sample.topic)
    wait_for(lambda: len(stored(project, started)) >= len(expected), f"the records; see {log}")
    listener.send_signal(signal.SIGTERM)

    assert listener.wait(60) == 0, log.read_text()
    assert project.query("SELECT reason FROM rejects") == []
    records = stored(project, started)
    assert len(records) == len(expected)
    assert [record for record in expected if record not in records] == []


def test_debezium_mirrors_the_table_through_tombstones_repeats_and_schemas(project, kafka):
    recipe = Recipe(project, "debezium")
    recipe.edit_job("127.0.0.1:9092", kafka.servers)
    recipe.edit_job("listen: true", "listen: false")
    topic = kafka.topic()
    recipe.edit_job("shop.public.orders", topic.name)
    [sample], [(sql, table)] = recipe.samples, recipe.queries
    events = [json.loads(line) for line in sample.text.splitlines()]

    topic.send(*events, None)
    project.cli("run", recipe.job, "--workers", 1)
    assert project.cli("query", sql).stdout == table
    types = project.query("SELECT typeof(total), typeof(due), typeof(placed) FROM orders")
    assert types == [("DECIMAL(38,2)", "DATE", "TIMESTAMP WITH TIME ZONE")]

    # A restarted connector sends the events again, with new times. The old snapshot then comes too late to count.
    again = [event | {"ts_ms": event["ts_ms"] + 3_600_000} for event in events]
    topic.send(*({"schema": {"type": "struct"}, "payload": event} for event in again), None, *events[:2])
    project.cli("run", recipe.job, "--workers", 1)
    assert project.cli("query", sql).stdout == table
    assert project.query("SELECT epoch_ms(captured) FROM orders") == [(again[2]["ts_ms"],)]


def uplink(data):
    device = {"deviceProfileName": "cold-room", "devEui": "02a1000000000021"}
    return {"time": "2025-03-14T08:00:00Z", "deviceInfo": device, "fPort": 2, "data": data}


@pytest.mark.parametrize(
    ("name", "topic", "message", "reason"),
    [
        ("chirpstack", "application/a/device/b/event/up", uplink("+MaD"), "expected 5 bytes on port 2, but got 3"),
        ("debezium", "t", {"op": "t", "ts_ms": 1}, "the operation t is not"),
        ("debezium", "t", {"op": "u", "after": {"id": 1, "note": "__debezium_unavailable_value"}}, "note was not sent"),
    ],
)
def test_a_recipe_rejects_what_it_would_store_wrongly(project, name, topic, message, reason):
    result = project.cli("try", Recipe(project, name).job, "--topic", topic, stdin=json.dumps(message), status=3)
    assert reason in result.stderr
    assert result.stdout == ""
