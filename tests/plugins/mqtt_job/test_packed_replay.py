"""Packed payloads from a real broker, through their rejects to a replay."""

import gzip

from tests.support.listeners import Listener


def test_payloads_rejected_for_their_encoding_or_size_are_replayed_once_the_job_is_mended(project, mqtt):
    def sent(value, encoding="latin-1", padding=0):
        return f'{{"id": "pümp", "v": {value}}}{" " * padding}'.encode(encoding)

    script = "app.WritePoint('v', input.Json['v'], entity=input.Json['id'])"
    listener = Listener(project, project.job(script, source=mqtt.source(), limits={"message_size": 2000})).until_said()
    large, cut = gzip.compress(sent(3, padding=5000)), gzip.compress(sent(0))[:-3]
    mqtt.send(sent(1), gzip.compress(sent(2)), large, cut, gzip.compress(sent(4, "utf-8")))
    listener.until_stored(1).stop(status=3)

    project.cli("rejects", "replay", project.job(script, source=mqtt.source(encoding="latin-1")), status=3)
    assert project.query("SELECT entity, value FROM points ORDER BY value") == [("pümp", n) for n in range(1, 5)]
    assert project.query("SELECT raw FROM rejects") == [(cut,)]
