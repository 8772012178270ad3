"""The MQTT source. The broker keeps each message until it is in the inbox."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from pointsmith import Batch, JobContext, JobError, PointsmithError, Progress, Run, Source, SourceUrl
from pointsmith.reading.framing import unpack_batch
from pointsmith_plugins.mqtt_job.filters import Subscriptions, unshared, widest
from pointsmith_plugins.mqtt_job.packets import Received
from pointsmith_plugins.mqtt_job.settings import MqttSettings, new_client_id

if TYPE_CHECKING:
    from pointsmith_plugins.mqtt_job.subscriber import Subscriber

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_MOST_REPLIES = 10_000


class _Kind(NamedTuple):
    """What the messages of one batch have in common."""

    topic: str
    is_retained: bool
    is_empty: bool
    is_copy: bool


class MqttSource(Source[MqttSettings]):
    listens = True
    whole_messages = True
    default_history = 7 * 86_400
    uses_inbox = True
    _received = 0
    _told_of_copies = False
    _connection: "Subscriber | None" = None
    _subscriptions: Subscriptions

    def __init__(self, settings: MqttSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._replies: deque[tuple[str, bytes]] = deque(maxlen=_MOST_REPLIES)
        job.inputs.update((settings.server, unshared(topic)) for topic in settings.topic)
        if settings.client_id:
            job.inputs.add(settings.session(settings.client_id))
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

    @classmethod
    def settings_from_url(cls, url: SourceUrl, *, sampling: bool) -> dict[str, Any] | None:
        """A dry run has a session of its own, and joins no shared subscription."""
        if url.scheme not in ("mqtt", "mqtts", "ws", "wss"):
            return None
        host, *port = re.split(r":(?=\d+$)", url.address)
        given = {
            "host": host.strip("[]"),
            "port": port and int(port[0]),
            "username": url.username,
            "password": url.password,
        }
        settings: dict[str, Any] = {name: value for name, value in given.items() if value}
        settings |= {"tls": {}} if url.scheme in ("mqtts", "wss") else {}
        path = url.rest.removeprefix("/")
        if url.scheme in ("mqtt", "mqtts"):
            settings["topic"] = unquote(path) or "#"
        elif "#" in path:
            raise JobError(f"A {url.scheme}:// URL ends in the broker's path, such as /mqtt. Add --set topic=FILTER.")
        else:
            settings |= {"websocket": f"/{path or 'mqtt'}", "topic": "#"}
        # A device's status is often retained, and may not be sent again for days.
        return settings | ({"retained": "mark"} if sampling else {})

    def cannot_read_again(self, run: Run) -> str:
        return "an MQTT broker keeps no message that it has delivered"

    def read(self, run: Run) -> Iterator[Batch | None]:
        from pointsmith_plugins.mqtt_job.connection import Disconnected
        from pointsmith_plugins.mqtt_job.subscriber import Subscriber

        client_id, expiry = self._client_id(run), None if run.dry else self.settings.session_expiry
        ever_connected, pause = False, _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                with closing(Subscriber(self.settings, client_id, expiry, run.presence)) as self._connection:
                    self._connection.open()
                    yield from self._subscribe(run, self._connection)
                    self._connection.announce(is_subscribed=self._subscriptions.taking)
                    ever_connected = True
                    run.connected()
                    while True:
                        yield from self._receive(run, self._connection)
            except Disconnected as error:
                if not ever_connected:
                    raise PointsmithError(str(error)) from None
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
        self.keep_alive(run)  # This sends them.

    def reply(self, topic: str, payload: bytes) -> None:
        self._replies.append((topic, payload))

    def keep_alive(self, run: Run) -> None:
        if self._connection:
            self._connection.keep_alive()

    def check(self) -> str:
        """In a session of its own, and outside any shared subscription, so it takes nothing from the job."""
        from pointsmith_plugins.mqtt_job.subscriber import Subscriber

        filters = widest(map(unshared, self.settings.topic))
        with closing(Subscriber(self.settings, new_client_id())) as connection:
            connection.open()
            connection.subscribe(dict.fromkeys(filters), 0, instead_of=[])
            while not connection.subscribed:
                connection.receive()
            connection.granted_less_than(0)
        return f"the {connection.broker} accepts a subscription to {', '.join(filters)}"

    def _client_id(self, run: Run) -> str:
        if run.dry:
            return new_client_id()
        client_id: str = self.settings.client_id or run.positions.setdefault("client_id", new_client_id())
        run.commit()
        return client_id

    def _subscribe(self, run: Run, connection: "Subscriber") -> Iterator[Batch | None]:
        """On every connection, since a session that the broker has may be from before its first subscription."""
        if run.dry:
            # As one of a shared subscription's members, it would take messages away from the others.
            subscriptions, qos = Subscriptions(map(unshared, self.settings.topic)), 0
        else:
            before = run.positions.get("topics", [])
            if before and not connection.resumed:
                run.notice("The broker no longer had this job's session: what was sent while it was away is lost.")
            subscriptions, qos = Subscriptions(self.settings.topic, before), self.settings.qos
        self._subscriptions = subscriptions
        connection.subscribe(subscriptions.identifiers, qos, instead_of=subscriptions.dropped)
        while not connection.subscribed:
            yield from self._receive(run, connection)
        run.positions["topics"] = subscriptions.filters
        run.commit()
        for topic in connection.granted_less_than(qos):
            run.notice(f"The broker grants only QoS 0 for {topic!r}, so a crash may lose its messages.")
        run.notice(f"Listening to {', '.join(subscriptions.filters)}.")

    def _receive(self, run: Run, connection: "Subscriber") -> Iterator[Batch | None]:
        while self._replies and connection.subscribed:  # Else the answer could be missed.
            connection.send(*self._replies.popleft())
        messages = connection.receive()
        for kind, alike in groupby(messages, lambda each: self._kind(run, each)):
            yield from self._batches(run, connection, list(alike), kind)
        if messages:
            run.commit()
        yield None

    def _kind(self, run: Run, message: Received) -> _Kind:
        topic, is_copy = message.topic, False
        if len(filters := self._subscriptions.taking(topic)) > 1:
            is_copy = self._subscriptions.is_copy(topic, message.subscriptions)
            if not message.subscriptions and not self._told_of_copies:
                self._told_of_copies = True
                run.notice(
                    f"{filters[0]!r} and {filters[1]!r} both take {topic!r}. Some brokers send such a message twice."
                )
        return _Kind(topic, message.retained, not message.payload, is_copy)

    def _batches(self, run: Run, connection: "Subscriber", messages: list[Received], kind: _Kind) -> Iterator[Batch]:
        kept = messages
        if kind.is_copy:
            kept = []
        elif kind.is_retained and self.settings.retained == "skip":
            run.skip("retained messages", len(messages))
            kept = []
        elif kind.is_empty and not run.takes_empty(kind.topic):  # That is how a retained message is cleared.
            run.skip("empty messages", len(messages))
            kept = []
        first, self._received = self._received + 1, self._received + (0 if kind.is_copy else len(messages))
        headers = [message.headers or None for message in kept]
        faults = {at: message.fault for at, message in enumerate(kept) if message.fault}
        batch = Batch(
            payloads=[message.payload for message in kept],
            origin=kind.topic,
            places=range(first, first + len(kept)),
            topic=kind.topic,
            retained=kind.is_retained,
            headers=headers if any(headers) else (),
            faults=faults,
            receipt=(connection, messages),
        )
        return unpack_batch(
            batch,
            self.settings,
            self.job.limits,
            reads_bytes=run.reads_bytes(kind.topic),
            receipt_of=lambda start, stop: (connection, messages[start:stop]),
        )
