"""What only Apache Kafka itself can show."""

import pytest
from confluent_kafka import Consumer, Producer

from tests.support.certificates import KEY_PASSWORD
from tests.support.kafka import PASSWORD, USER
from tests.support.listeners import Listener

pytestmark = pytest.mark.slow


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


@pytest.fixture
def topic(real_kafka):
    topic = real_kafka.topic()
    topic.send({"v": 1})
    return topic


def signed_in(topic, **sasl):
    broker = topic.broker
    tls = {"ca_file": str(broker.certificates.ca)}
    return topic.source(servers=broker.sasl_servers, tls=tls, sasl={"username": USER, "password": PASSWORD} | sasl)


def test_tls_with_a_client_certificate(project, topic):
    files = topic.broker.certificates
    tls = {"ca_file": files.ca, "cert_file": files.client_cert, "key_file": files.locked_client_key}
    tls = {name: str(path) for name, path in tls.items()} | {"key_password": KEY_PASSWORD}
    project.cli("run", project.job(source=topic.source(servers=topic.broker.tls_servers, tls=tls)))
    assert values(project) == [1]


@pytest.mark.parametrize(("tls", "words"), [({}, "TLS with Kafka"), (None, "`tls`")])
def test_an_untrusted_or_unexpected_tls_server_is_an_error(project, topic, tls, words):
    job = project.job(source=topic.source(servers=topic.broker.tls_servers, tls=tls, timeout=3))
    assert words in project.cli("run", job, status=1).stderr


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_sasl_takes_the_right_password_and_never_shows_a_wrong_one(project, topic, mechanism):
    job = project.job(source=signed_in(topic, mechanism=mechanism, password="not-the-phrase"))
    error = project.cli("run", job, status=1).stderr
    assert "refused the sign-in" in error
    assert "not-the-phrase" not in error
    project.cli("run", project.job(source=signed_in(topic, mechanism=mechanism)))
    assert values(project) == [1]


def recreate(topic, *numbers):
    topic.broker.delete(topic.name)
    topic.broker.create(topic.name, 1)
    topic.send(*({"v": number} for number in numbers))


def test_a_recreated_topic_is_read_from_its_start_as_a_new_stream(project, topic):
    job = project.job(source=topic.source(group=True))
    project.cli("run", job)
    recreate(topic, 2, 3, 4)
    assert "re-created" in project.cli("run", job).stderr
    assert values(project) == [1, 2, 3, 4]
    assert project.query("SELECT count(DISTINCT stream) FROM points") == [(2,)]


@pytest.mark.parametrize("group", [False, True])
def test_a_listener_follows_a_recreated_topic(project, topic, group):
    listener = Listener(project, project.job(source=topic.source(group=group, listen=True))).until_said()
    listener.until_stored(1)
    recreate(topic, 2, 3, 4)
    listener.until_stored(4).stop()
    assert listener.values() == [1, 2, 3, 4]


def test_a_topic_that_is_recreated_between_two_surveys_is_read_once(project, topic, monkeypatch):
    """The consumer fetches on from offset 1 of the new topic, and nothing tells it."""
    from pointsmith_plugins.kafka_job import reader

    class Overtaken(Consumer):
        def assign(self, partitions):
            recreate(topic, 4, 5, 6)
            monkeypatch.setattr(reader, "Consumer", Consumer)
            super().assign(partitions)

    job = project.job(source=topic.source())
    project.cli("run", job)
    topic.send({"v": 2}, {"v": 3})
    monkeypatch.setattr(reader, "_SURVEY_SECONDS", 600)
    monkeypatch.setattr(reader, "Consumer", Overtaken)
    project.cli("run", job)
    project.cli("run", job)
    assert values(project) == [1, 4, 5, 6]


def test_offsets_lost_to_retention_are_told_and_the_rest_is_read(project, topic):
    job = project.job(source=topic.source(group=True, offset_reset="latest"))
    project.cli("run", job)
    topic.send({"v": 2}, {"v": 3}, {"v": 4})
    topic.broker.expire(topic.name, before=3)
    assert "deleted offsets 1 to 2 before they were read" in project.cli("run", job).stderr
    assert values(project) == [4]


def test_a_run_ends_past_transaction_markers_and_before_an_open_transaction(project, topic):
    producer = topic.broker.client(Producer, **{"transactional.id": topic.name})
    producer.init_transactions(60)
    for number, end in [(2, producer.commit_transaction), (3, producer.abort_transaction), (4, lambda _: None)]:
        producer.begin_transaction()
        producer.produce(topic.name, b'{"v":%d}' % number)
        producer.flush(60)
        end(60)
    project.cli("run", project.job(source=topic.source(group=True)))
    assert (values(project), topic.committed()) == ([1, 2], 5)
