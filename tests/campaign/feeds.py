"""Send numbered messages to the three sources, for as long as a round lasts."""

import gzip
import json
import os
import shutil
import threading
import time
import uuid

from tests.support.servers import wait_for

_PER_SECOND, _TICK_SECONDS = 40, 0.25
_PARTITIONS = 3


class Feed:
    """`source` is the job's. The messages' ids go from 1 to `sent`."""

    def __init__(self):
        self.sent = 0
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stop.set()
        if self._thread.ident:
            self._thread.join()

    def finish(self):
        """Stops, and waits until the broker has all that was sent."""
        self.stop()

    def close(self):
        self.stop()

    def _work(self):
        while not self._stop.wait(_TICK_SECONDS):
            ids = range(self.sent + 1, self.sent + 1 + round(_PER_SECOND * _TICK_SECONDS))
            self.sent = ids[-1]
            with self._lock:
                self.send([json.dumps({"id": each}).encode() for each in ids])


class LogFeed(Feed):
    """A log that grows, and is rotated in the ways that logrotate has."""

    def __init__(self, folder):
        super().__init__()
        folder.mkdir()
        self._log = folder / "app.jsonl"
        self._log.touch()
        self._rotations = 0
        self.source = {"type": "file", "path": f"{self._log}*"}

    def send(self, messages):
        with self._log.open("ab") as log:
            log.write(b"".join(message + b"\n" for message in messages))

    def rotate(self, *, copy, compress):
        def rotated(number, suffix=""):
            return self._log.with_name(f"{self._log.name}.{number}{suffix}")

        with self._lock:
            if compress and rotated(1).exists():
                rotated(1, ".gz").write_bytes(gzip.compress(rotated(1).read_bytes()))
                rotated(1).unlink()
            for number in range(self._rotations, 0, -1):
                suffix = "" if rotated(number).exists() else ".gz"
                rotated(number, suffix).rename(rotated(number + 1, suffix))
            if copy:
                shutil.copy(self._log, rotated(1))
                os.truncate(self._log, 0)
            else:
                self._log.rename(rotated(1))
                self._log.touch()
            self._rotations += 1


class DropFeed(Feed):
    """Small files in a folder, which the job deletes."""

    def __init__(self, folder):
        super().__init__()
        folder.mkdir()
        self.folder = folder
        self.source = {"type": "file", "path": f"{folder}/*.jsonl", "delete": True}

    def send(self, messages):
        draft = self.folder / ".draft"
        draft.write_bytes(b"\n".join(messages) + b"\n")
        os.utime(draft, (time.time() - 5,) * 2)  # A run waits before it deletes a new file.
        draft.rename(self.folder / f"{self.sent:08}.jsonl")


class KafkaFeed(Feed):
    def __init__(self, broker, *, in_group):
        from confluent_kafka import Producer

        super().__init__()
        self._topic = broker.topic(_PARTITIONS)
        self._producer = broker.client(Producer, **{"enable.idempotence": True})
        # The next host has to wait until the broker gives up on the one that was killed.
        group = {"group": True, "properties": {"session.timeout.ms": 1500, "heartbeat.interval.ms": 200}}
        self.source = self._topic.source(listen=True, **group if in_group else {})

    def send(self, messages):
        for number, message in enumerate(messages):
            self._producer.produce(self._topic.name, message, partition=number % _PARTITIONS)

    def finish(self):
        self.stop()
        assert self._producer.flush(120) == 0


class MqttFeed(Feed):
    def __init__(self, broker):
        from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

        super().__init__()
        self._broker = broker
        self._topic = f"plant/{uuid.uuid4().hex}"
        self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        self._last = None
        self.source = broker.source(topic=self._topic)

    def start(self):
        """Once the job has subscribed, since the broker keeps nothing for it before that."""
        self._client.connect("127.0.0.1", self._broker.port)
        self._client.loop_start()
        super().start()

    def send(self, messages):
        for message in messages:
            self._last = self._client.publish(self._topic, message, 1)

    def finish(self):
        self.stop()
        wait_for(self._last.is_published, "the broker to take the last message")

    def close(self):
        self.stop()
        self._client.disconnect()
        self._client.loop_stop()
