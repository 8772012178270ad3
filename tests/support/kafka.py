"""Kafka for tests: librdkafka's built-in cluster, a stand-in that needs no Java, and one real KRaft node."""

import ctypes
import json
import os
import signal
import subprocess
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection, TopicPartition, cimpl
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.support.certificates import make_certificates
from tests.support.servers import free_port, program, server, unavailable, wait_for

JARS = Path(os.environ.get("POINTSMITH_SERVERS") or Path.home() / ".cache/pointsmith/servers") / "kafka"
USER, PASSWORD = "reader", "kafka-pass-phrase"
QUICK_GROUP = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 200}


class Broker:
    servers: str

    def client(self, kind, **properties):
        return kind({"bootstrap.servers": self.servers, "log_level": 0, "enable.metrics.push": False} | properties)

    def topic(self, partitions=1, name=None):
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.create(name, partitions)
        return Topic(self, name)


class Topic:
    def __init__(self, broker, name):
        self.broker = broker
        self.name = name
        self.group = f"group-{name}"

    def send(self, *messages, partition=0, **options):
        """Bytes and None go as they are, and anything else as JSON."""
        self.send_to_each({partition: messages}, **options)

    def send_to_each(self, messages_by_partition, **options):
        failures = []
        producer = self.broker.client(
            Producer, **{"enable.idempotence": self.broker.is_real, "queue.buffering.max.messages": 0}
        )
        for partition, messages in messages_by_partition.items():
            for message in messages:
                value = message if isinstance(message, bytes | None) else json.dumps(message)
                producer.produce(
                    self.name, value, partition=partition, on_delivery=lambda e, _: e and failures.append(e), **options
                )
        assert producer.flush(120) == 0
        assert not failures

    def source(self, **settings):
        """A job's `source`. With `group=True` it is in the topic's own group."""
        if settings.pop("group", False):
            settings = {"group_id": self.group, "properties": QUICK_GROUP} | settings
        return {"type": "kafka", "servers": self.broker.servers, "topic": self.name} | settings

    def sink(self, **settings):
        return {"type": "kafka", "servers": self.broker.servers} | settings

    def read(self, partitions=1):
        """All its messages, as the client's objects."""
        messages, ends = [], 0
        with closing(self.broker.client(Consumer, **{"group.id": "read", "enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(self.name, number, 0) for number in range(partitions)])
            while ends < partitions:
                if (message := consumer.poll(1)) is not None and not message.error():
                    messages.append(message)
                ends += (
                    message is not None
                    and bool(message.error())
                    and message.error().code() == KafkaError._PARTITION_EOF
                )
        return messages

    def committed(self, partition=0):
        with closing(self.broker.client(Consumer, **{"group.id": self.group})) as consumer:
            [answer] = consumer.committed([TopicPartition(self.name, partition)], timeout=60)
        return answer.offset if answer.offset >= 0 else None

    def commit(self, offset):
        """As another tool would, from outside the group."""
        with closing(self.broker.client(Consumer, **{"group.id": self.group})) as consumer:
            consumer.commit(offsets=[TopicPartition(self.name, 0, offset)], asynchronous=False)


class BuiltInBroker(Broker):
    """It keeps only about 5 MB a partition. Python has no binding for it, so this calls the C library."""

    is_real = False

    def __init__(self):
        self._library = ctypes.CDLL(cimpl.__file__)
        error = ctypes.create_string_buffer(256)
        config = self._call("conf_new")
        self._call("conf_set", config, b"log_level", b"0", error, ctypes.c_size_t(256))
        self._handle = self._call("new", 0, config, error, ctypes.c_size_t(256))
        self._cluster = self._call("mock_cluster_new", self._handle, 1)
        self._call("mock_group_initial_rebalance_delay_ms", self._cluster, 0)
        self.servers = ctypes.string_at(self._call("mock_cluster_bootstraps", self._cluster)).decode()

    def _call(self, name, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def create(self, name, partitions):
        self._call("mock_topic_create", self._cluster, name.encode(), partitions, 1)

    @contextmanager
    def down(self):
        self._call("mock_broker_set_down", self._cluster, 1)
        try:
            yield
        finally:
            self._call("mock_broker_set_up", self._cluster, 1)

    def close(self):
        self._call("mock_cluster_destroy", self._cluster)
        self._call("destroy", self._handle)


class RealBroker(Broker):
    """Besides `servers`, it listens at `tls_servers`, which wants a client certificate, and `sasl_servers`."""

    is_real = True

    def __init__(self, folder):
        if not JARS.is_dir():
            unavailable("Apache Kafka is not installed: run .ci/install-kafka")
        self._folder = folder
        self._java = [program("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*"]
        self._running = ExitStack()
        self._port = free_port()
        self.servers = f"127.0.0.1:{self._port}"
        self.tls_servers, self.sasl_servers, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.certificates = certificates = make_certificates(folder / "tls")
        (folder / "server.pem").write_text(certificates.server_key.read_text() + certificates.server_cert.read_text())
        listeners = f"PLAINTEXT://{self.servers},SSL://{self.tls_servers},SASL_SSL://{self.sasl_servers}"
        security = "org.apache.kafka.common.security"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": folder / "data",
            "log.retention.ms": -1,  # Or a sweep deletes the messages that tests give old time stamps.
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.ca,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "group.consumer.min.heartbeat.interval.ms": 200,
            "group.consumer.heartbeat.interval.ms": 200,
            "log.cleaner.dedupe.buffer.size": 2**23,
        }
        (folder / "kafka.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        scram = f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"
        arguments = ["format", "-c", "kafka.properties", "-t", "cG9pbnRzbWl0aC10ZXN0cw", "--add-scram", scram]
        subprocess.run(
            [*self._java, "kafka.tools.StorageTool", *arguments], cwd=folder, check=True, capture_output=True
        )
        self._start()

    def _start(self):
        command = [*self._java, "kafka.Kafka", "kafka.properties"]
        log = self._folder / "log"
        self._running.enter_context(
            server(command, self._port, log, stop=signal.SIGTERM, seconds=180, cwd=self._folder)
        )
        self.admin = self.client(AdminClient)
        self.admin.list_topics(timeout=120)

    def create(self, name, partitions):
        self.admin.create_topics([NewTopic(name, partitions)], operation_timeout=60)[name].result()
        questions = {TopicPartition(name, number): OffsetSpec.latest() for number in range(partitions)}

        def has_leaders():
            admin = self.client(AdminClient)  # One that knew an earlier topic of this name may never find them.
            return _succeed(admin.list_offsets(questions, request_timeout=2))

        wait_for(has_leaders, "the topic's leaders")

    def delete(self, name):
        self.admin.delete_topics([name], operation_timeout=60)[name].result()
        wait_for(lambda: not _succeed(self.admin.describe_topics(TopicCollection([name]))), "the topic to go")

    def expire(self, name, before):
        [future] = self.admin.delete_records([TopicPartition(name, 0, before)]).values()
        future.result()

    def log_size(self, name):
        return (self._folder / f"data/{name}-0/{0:020}.log").stat().st_size

    def cut_back(self, sizes):
        """Leaves each topic as an unclean election does: as it was at that `log_size`, under a later leader epoch."""
        with self.down():
            for name, size in sizes.items():
                folder = self._folder / f"data/{name}-0"
                os.truncate(folder / f"{0:020}.log", size)
                for file in [*folder.glob("*index"), *folder.glob("*.snapshot")]:
                    file.unlink()
            (self._folder / "data/.kafka_cleanshutdown").unlink()

    @contextmanager
    def down(self):
        self._running.close()
        try:
            yield
        finally:
            self._start()

    def close(self):
        self._running.close()


def _succeed(futures):
    return not any(isinstance(future.exception(), KafkaException) for future in futures.values())


@pytest.fixture
def built_in_kafka():
    with closing(BuiltInBroker()) as broker:
        yield broker


@pytest.fixture(scope="session")
def real_kafka(tmp_path_factory):
    with closing(RealBroker(tmp_path_factory.mktemp("kafka"))) as broker:
        yield broker


@pytest.fixture(params=["built_in_kafka", pytest.param("real_kafka", marks=pytest.mark.slow)])
def kafka(request):
    """Each broker in turn. Import the two fixtures above with it."""
    return request.getfixturevalue(request.param)
