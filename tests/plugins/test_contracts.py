"""The contract tests, on the built-in sources and sinks."""

# ruff: noqa: F811

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event

import pyarrow.parquet as pq
import pytest

from pointsmith.store.database import Store
from pointsmith.store.sink import StoreSink
from pointsmith.testing.contracts import SinkContract, SourceContract
from pointsmith_plugins.atsd.sink import AtsdSink
from pointsmith_plugins.delta.sink import DeltaSink
from pointsmith_plugins.file_job.sink import FileSink
from pointsmith_plugins.file_job.source import FileSource
from pointsmith_plugins.influxdb.sink import InfluxSink
from pointsmith_plugins.json_job.http.sink import HttpSink
from pointsmith_plugins.json_job.http.source import HttpSource
from pointsmith_plugins.kafka_job.sink import KafkaSink
from pointsmith_plugins.kafka_job.source import KafkaSource
from pointsmith_plugins.mqtt_job.sink import MqttSink
from pointsmith_plugins.mqtt_job.source import MqttSource
from pointsmith_plugins.postgres.sink import PostgresSink
from pointsmith_plugins.webhook.source import WebhookSource
from tests.support.atsd import atsd_server
from tests.support.http import Reply, web_server
from tests.support.influxdb import influx, influxd  # noqa: F401
from tests.support.kafka import built_in_kafka  # noqa: F401
from tests.support.mqtt import mqtt  # noqa: F401
from tests.support.postgres import postgres, postgres_server  # noqa: F401
from tests.support.servers import free_port, library
from tests.support.targets import DeltaPlace
from tests.support.webhooks import post_until_accepted


def without_type(block):
    return {name: value for name, value in block.items() if name != "type"}


@pytest.mark.slow
class TestFileSource(SourceContract):
    source_class = FileSource

    @pytest.fixture
    def settings(self, tmp_path):
        self.file = tmp_path / "messages.jsonl"
        return {"path": str(self.file)}

    def send(self, payloads):
        with self.file.open("ab") as file:
            file.writelines(payload + b"\n" for payload in payloads)


@pytest.mark.slow
class TestHttpSource(SourceContract):
    source_class = HttpSource
    exactly_once = False

    @pytest.fixture
    def settings(self):
        self.messages = []
        with web_server({"/": lambda asked: self.messages[int(asked.query["since"]) + 1 :]}) as server:
            yield {"url": server.url + "/", "each": "", "since": {"field": "/*/number", "first": "-1"}}

    def send(self, payloads):
        self.messages += map(json.loads, payloads)


@pytest.mark.slow
class TestKafkaSource(SourceContract):
    source_class = KafkaSource

    @pytest.fixture
    def settings(self, built_in_kafka):
        self.topic = built_in_kafka.topic()
        return without_type(self.topic.source(group=True))

    def send(self, payloads):
        self.topic.send(*payloads)


@pytest.mark.slow
class TestMqttSource(SourceContract):
    source_class = MqttSource
    exactly_once = False

    @pytest.fixture
    def settings(self, mqtt):
        self.broker = mqtt
        return without_type(mqtt.source())

    def send(self, payloads):
        self.broker.send(*payloads)


@pytest.mark.slow
class TestWebhookSource(SourceContract):
    """A sender that tries again until it gets a 202 stands for the place where messages wait."""

    source_class = WebhookSource

    @pytest.fixture
    def settings(self):
        self.port, self.stop = free_port(), Event()
        with ThreadPoolExecutor(1) as self.sender:
            yield {"port": self.port, "idempotency_header": "Idempotency-Key"}
            self.stop.set()

    def send(self, payloads):
        for body in payloads:
            self.sender.submit(post_until_accepted, self.port, "/", body, {"Idempotency-Key": body}, stop=self.stop)


class TestFileSink(SinkContract):
    sink_class = FileSink

    @pytest.fixture(params=["jsonl", "csv", "parquet"])
    def settings(self, request, tmp_path):
        self.path = tmp_path / f"out.{request.param}"
        return {"path": self.path}

    def stored(self):
        if self.path.is_dir():
            return pq.read_table(self.path)["value"].to_pylist()
        lines = self.path.read_text().splitlines()
        return [
            int(row["value"])
            for row in (csv.DictReader(lines) if self.path.suffix == ".csv" else map(json.loads, lines))
        ]


class StoreInTransactions(StoreSink):
    """The store has no flush of its own: the host calls it inside a transaction, and commits that."""

    def call(self, method, *arguments):
        self.connection = self.open.enter_context(self.store.transaction())
        return method(*arguments)

    def begin(self):
        self.open = ExitStack()
        self.call(super().begin)
        self.flush()

    def write(self, records):
        return self.call(super().write, records)

    def flush(self):
        self.open.close()

    def finish(self):
        self.call(super().finish)
        self.flush()

    def abort(self):
        failure = RuntimeError("the run failed")
        self.open.__exit__(RuntimeError, failure, None)


@pytest.mark.slow
class TestStore(SinkContract):
    """That it stores each message once is the host's doing, which the sources' tests above show."""

    sink_class = StoreInTransactions
    test_a_replacement_swaps_the_records_of_its_messages = None  # It needs the host's one long transaction.
    test_a_job_runs_twice_in_one_process = None  # The engine brings its own store, which the tests of `serve` cover.

    @pytest.fixture(params=["point", "row"])
    def settings(self, request, tmp_path, monkeypatch):
        self.kind, self.store = request.param, Store(tmp_path / "store.duckdb")
        monkeypatch.setattr(StoreInTransactions, "store", self.store, raising=False)
        return {}

    def stored(self):
        sql = "SELECT value FROM points" if self.kind == "point" else "SELECT number FROM contract"
        return [number for (number,) in self.store.query(sql)[1]]


@pytest.mark.slow
class TestPostgresSink(SinkContract):
    sink_class = PostgresSink
    kind = "row"
    replaces = True

    @pytest.fixture
    def settings(self, postgres):
        self.database = postgres
        return {"dsn": postgres.dsn}

    def stored(self):
        return [number for (number,) in self.database.query("SELECT number FROM contract")]

    @contextmanager
    def outage(self):
        other = self.database.dsn.rpartition("/")[0] + "/template1"
        with library("psycopg").connect(other, autocommit=True) as connection:
            connection.execute("ALTER DATABASE postgres ALLOW_CONNECTIONS false")
            try:
                connection.execute(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'postgres'"
                )
                yield
            finally:
                connection.execute("ALTER DATABASE postgres ALLOW_CONNECTIONS true")


@pytest.mark.slow
class TestDeltaSink(SinkContract):
    sink_class = DeltaSink
    kind = "row"
    replaces = True

    @pytest.fixture
    def settings(self, tmp_path):
        self.place = DeltaPlace(tmp_path)
        return self.place.settings

    def stored(self):
        return self.place.values("number", "contract")


@pytest.mark.slow
class TestInfluxSink(SinkContract):
    sink_class = InfluxSink

    @pytest.fixture
    def settings(self, influx):
        self.database = influx
        return {"url": influx.url, "database": influx.name}

    def stored(self):
        return [row["value"] for row in self.database.rows()]


class TestAtsdSink(SinkContract):
    """On the stand-in server."""

    sink_class = AtsdSink

    @pytest.fixture
    def settings(self):
        with atsd_server() as self.server:
            yield {"url": self.server.url}

    def stored(self):
        return [command.pairs["m"]["number"] for command in self.server.accepted]

    @contextmanager
    def outage(self):
        self.server.reply = Reply(status=503)
        yield
        self.server.reply = None


@pytest.mark.slow
class TestMqttSink(SinkContract):
    sink_class = MqttSink
    kind = "message"

    @pytest.fixture
    def settings(self, mqtt):
        self.read, self.outage = mqtt.reader("contract"), mqtt.down
        return without_type(mqtt.sink(format="jsonl", topic="records"))

    def stored(self):
        return [int(message.payload) for message in self.read()]


@pytest.mark.slow
class TestKafkaSink(SinkContract):
    sink_class = KafkaSink
    kind = "message"

    @pytest.fixture
    def settings(self, built_in_kafka):
        self.topic, self.outage = built_in_kafka.topic(name="contract"), built_in_kafka.down
        return without_type(self.topic.sink(format="jsonl", topic="records", timeout=4))

    def stored(self):
        return [int(message.value()) for message in self.topic.read()]


@pytest.mark.slow
class TestHttpSink(SinkContract):
    sink_class = HttpSink
    kind = "message"

    @pytest.fixture
    def settings(self):
        self.lines = []
        with web_server({"*": lambda asked: self.lines.extend(asked.body.split()) or Reply()}) as self.server:
            yield {"url": self.server.url, "batch_size": 2, "format": "jsonl"}

    def stored(self):
        return map(int, self.lines)

    @contextmanager
    def outage(self):
        routes, self.server.routes = self.server.routes, {"*": Reply(status=503)}
        yield
        self.server.routes = routes
