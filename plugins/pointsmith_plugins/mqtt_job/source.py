"""The MQTT source. The broker keeps each message until it is in the inbox."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import combinations, groupby
from typing import TYPE_CHECKING, Any

from pointsmith import Batch, JobContext, JobError, Progress, Run, Source
from pointsmith.reading.framing import unpack_batch
from pointsmith_plugins.mqtt_job.settings import MqttSettings, overlap, unshared, widest

if TYPE_CHECKING:
    from paho.mqtt.client import MQTTMessage

    from pointsmith_plugins.mqtt_job.connection import Connection

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0


class MqttSource(Source[MqttSettings]):
    listens = True
    whole_messages = True
    uses_inbox = True
    _received = 0

    def __init__(self, settings: MqttSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        shared = [topic for topic in settings.topic if unshared(topic) != topic]
        if shared and job.stateful and not settings.state_per_host:
            raise JobError(
                f"this job keeps state, and {shared[0]!r} shares its messages among hosts. State stays in one host's "
                f"store, so it would cover only some of them. Subscribe to {unshared(shared[0])!r} on one host, or set "
                "`state_per_host: true` if state for each host is what you want."
            )

    @classmethod
    def skips_sample(cls, setting: Callable[[str], Any], *, retained: bool, empty: bool) -> str | None:
        if retained and setting("retained") != "mark":
            return "retained messages"
        return "empty messages" if empty else None

    def cannot_read_again(self, run: Run) -> str:
        return "an MQTT broker keeps no message that it has delivered"

    def read(self, run: Run) -> Iterator[Batch | None]:
        from pointsmith_plugins.mqtt_job.connection import Connection, Disconnected

        for first, second in combinations(widest(self.settings.topic), 2):
            if both := overlap(first, second):
                run.notice(f"{first!r} and {second!r} both take {both!r}. The broker may send those messages twice.")
        client_id = self._client_id(run)
        ever_connected, pause = False, _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                with closing(Connection(self.settings, client_id, persistent=not run.dry)) as connection:
                    connection.open()
                    yield from self._subscribe(run, connection)
                    ever_connected = True
                    run.connected()
                    while True:
                        yield from self._receive(run, connection)
            except Disconnected as error:
                if not ever_connected:
                    raise
                run.disconnected(f"{error} Trying again.")
            # Connections that end at once, as when two jobs have one client id, count as failures.
            lasted = time.monotonic() - started > self.settings.timeout + _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted else min(2 * pause, _LONGEST_PAUSE)
            until = time.monotonic() + pause
            while time.monotonic() < until:
                yield None
                time.sleep(0.05)

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        for progress in done:
            connection, messages = progress.batch.receipt
            # An empty batch stands for messages that were skipped.
            connection.acknowledge(messages[progress.start : progress.stop] if len(progress.batch) else messages)

    def _client_id(self, run: Run) -> str:
        made_up = f"pointsmith{secrets.token_hex(6)}"  # Every broker takes up to 23 letters and digits.
        if run.dry:
            return made_up
        client_id: str = self.settings.client_id or run.positions.setdefault("client_id", made_up)
        run.commit()
        return client_id

    def _subscribe(self, run: Run, connection: "Connection") -> Iterator[Batch | None]:
        """On every connection, since a session that the broker has may be from before its first subscription."""
        topics, qos = widest(self.settings.topic), 0 if run.dry else self.settings.qos
        if run.dry:
            # As one of a shared subscription's members, it would take messages away from the others.
            connection.subscribe(widest(map(unshared, topics)), qos, instead_of=[])
        else:
            before = run.positions.get("topics", [])
            if before and not connection.resumed:
                run.notice("The broker no longer had this job's session: what was sent while it was away is lost.")
            connection.subscribe(topics, qos, instead_of=[topic for topic in before if topic not in topics])
        while not connection.subscribed:
            yield from self._receive(run, connection)
        run.positions["topics"] = topics
        run.commit()
        for topic in connection.granted_less_than(qos):
            run.notice(f"The broker grants only QoS 0 for {topic!r}, so a crash may lose its messages.")
        run.notice(f"Listening to {', '.join(topics)}.")

    def _receive(self, run: Run, connection: "Connection") -> Iterator[Batch | None]:
        messages, quiet = connection.receive()
        for (topic, retained, empty), alike in groupby(messages, lambda m: (m.topic, m.retain, not m.payload)):
            yield from self._batches(run, connection, list(alike), topic, bool(retained), empty)
        # A broker whose window is full sends no more until it is acknowledged, and does not say so.
        if quiet and connection.unacknowledged:
            run.commit()
        if quiet or not messages:
            yield None

    def _batches(
        self, run: Run, connection: "Connection", messages: list["MQTTMessage"], topic: str, retained: bool, empty: bool
    ) -> Iterator[Batch]:
        first, self._received = self._received + 1, self._received + len(messages)
        kept = messages
        if retained and self.settings.retained == "skip":
            run.skip("retained messages", len(messages))
            kept = []
        elif empty and run.reads_json:  # That is how a retained message is cleared.
            run.skip("empty messages", len(messages))
            kept = []
        headers = [dict(getattr(message.properties, "UserProperty", ())) or None for message in kept]
        faults = {at: fault for at, message in enumerate(kept) if (fault := getattr(message.properties, "fault", ""))}
        batch = Batch(
            payloads=[bytes(message.payload) for message in kept],
            origin=topic,
            places=range(first, first + len(kept)),
            topic=topic,
            retained=retained,
            headers=headers if any(headers) else (),
            faults=faults,
            receipt=(connection, messages),
        )
        return unpack_batch(
            batch,
            self.settings,
            self.job.limits,
            reads_bytes=run.reads_bytes(topic),
            receipt_of=lambda start, stop: (connection, messages[start:stop]),
        )
