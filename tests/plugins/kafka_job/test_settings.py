import pytest

from pointsmith.base.secrets import redact
from pointsmith_plugins.kafka_job.settings import KafkaSettings

SOURCE = {"servers": "localhost:9092", "topic": "pumps"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"offset_reset": "last_n"}, "needs `last_count`"),
        ({"topic": "pumps.*"}, "starts with ^"),
        ({"topic": "^pumps("}, "not a regular expression"),
        ({"properties": {"enable.auto.commit": True}}, "committed after their records"),
        ({"properties": {"max.poll.recs": 5}}, "max.poll.recs"),
        ({"properties": {"fetch.min.bytes": "many"}}, "fetch.min.bytes"),
    ],
)
def test_wrong_settings_are_explained(project, settings, words):
    job = project.job(source={"type": "kafka"} | SOURCE | settings)
    assert words in project.cli("check", job, status=2).stderr


def test_commas_separate_servers_and_topics_but_not_a_pattern():
    assert KafkaSettings(servers="a:1, b:2", topic="x,y").topic == ["x", "y"]
    assert KafkaSettings(servers="a:1, b:2", topic="^x{1,2}").topic == ["^x{1,2}"]


def test_properties_win_and_their_secrets_are_hidden():
    settings = KafkaSettings(
        **SOURCE, properties={"client.id": "mine", "sasl.password": "a-kafka-phrase", "retries": 1}
    )
    assert (settings.connection()["client.id"], settings.connection()["retries"]) == ("mine", 1)
    assert "a-kafka-phrase" not in redact("it was a-kafka-phrase")
