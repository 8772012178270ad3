"""A real Mosquitto broker."""

import getpass
import json
import signal
import subprocess
import uuid
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.support.certificates import make_certificates
from tests.support.servers import free_port, program, server

USER, PASSWORD = "reader", "mqtt-pass-phrase"


class Mosquitto:
    """`port` and `websocket_port` are open to all. `secure_port` wants TLS, a client certificate and a password."""

    def __init__(self, folder, *, stock=False, websockets=False, settings=()):
        """Unless `stock`, it queues any number of messages."""
        folder.mkdir()
        self._folder = folder
        self._running = ExitStack()
        self.port, self.secure_port, self.websocket_port = free_port(), free_port(), free_port()
        self.certificates = files = make_certificates(folder)
        subprocess.run([program("mosquitto_passwd"), "-b", "-c", folder / "users", USER, PASSWORD], check=True)
        lines = [
            f"user {getpass.getuser()}",
            "per_listener_settings true",
            "persistence true",
            f"persistence_location {folder}/",
            *([] if stock else ["max_queued_messages 0"]),
            *settings,
            f"listener {self.secure_port} 127.0.0.1",
            f"password_file {folder}/users",
            f"cafile {files.ca}",
            f"certfile {files.server_cert}",
            f"keyfile {files.server_key}",
            "require_certificate true",
            *(self._websocket_listener() if websockets else []),
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
        ]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        self._start()

    def _websocket_listener(self):
        """Without `socket_domain`, some builds ignore the address."""
        address = f"listener {self.websocket_port} 127.0.0.1"
        return [address, "protocol websockets", "socket_domain ipv4", "allow_anonymous true"]

    def _start(self):
        command = [program("mosquitto"), "-c", self._folder / "mosquitto.conf"]
        self._process = self._running.enter_context(server(command, self.port, self._folder / "log"))

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def source(self, **settings):
        return {"type": "mqtt", "host": "127.0.0.1", "port": self.port, "topic": "plant/#"} | settings

    def send(self, *messages, topic="plant/pump", retain=False, headers=None):
        """With QoS 1. Bytes go as they are, and anything else as JSON."""
        from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, PacketTypes, Properties

        properties = Properties(PacketTypes.PUBLISH)
        for header in (headers or {}).items():
            properties.UserProperty = header
        client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.connect("127.0.0.1", self.port)
        for message in messages:
            payload = message if isinstance(message, bytes) else json.dumps(message)
            sent = client.publish(topic, payload, 1, retain, properties)
        while not sent.is_published():  # The broker acknowledges in order.
            assert not client.loop(0.1)
        client.disconnect()

    def reader(self, topic):
        """Subscribes in a lasting session. Each call of the result gives all its messages so far, as paho's objects."""
        from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, PacketTypes, Properties, SubscribeOptions

        session, messages = uuid.uuid4().hex, []
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 3600

        def read():
            client, end, seen = Client(CallbackAPIVersion.VERSION2, session, protocol=MQTTv5), uuid.uuid4().hex, []
            client.on_message = lambda _client, _data, message: seen.append(message)
            client.connect("127.0.0.1", self.port, clean_start=False, properties=properties)
            options = SubscribeOptions(1, retainAsPublished=True, retainHandling=2)
            client.subscribe([(topic, options), (session, options)])
            client.publish(session, end, 1)  # It comes after all that was queued.
            while not seen or seen[-1].payload != end.encode():
                assert not client.loop(0.1)
            client.disconnect()
            # The broker may have missed the last call's final acknowledgements.
            known = {(message.mid, message.payload) for message in messages}
            new = [each for each in seen if not (each.dup and (each.mid, each.payload) in known)]
            messages.extend(message for message in new if message.topic != session)
            return messages

        read()
        return read

    def sink(self, **settings):
        return {"type": "mqtt", "host": "127.0.0.1", "port": self.port} | settings

    @contextmanager
    def down(self):
        self._running.close()
        try:
            yield
        finally:
            self._start()

    @contextmanager
    def frozen(self):
        """As when a cable is pulled: connections stay open, and nothing answers."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self._running.close()


@pytest.fixture
def mqtt(tmp_path):
    with closing(Mosquitto(tmp_path / "mosquitto")) as broker:
        yield broker
