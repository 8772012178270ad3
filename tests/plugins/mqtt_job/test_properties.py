"""Messages that no client library would send."""

import socket

from tests.support.listeners import Listener

SCRIPT = 'app.WritePoint("v", input.Json["v"], entity=input.Topic, tags=dict(input.Headers))'
SITE = b"\x26\x00\x04site\x00\x04hall"


def publish(number, properties, topic=b"plant/pump"):
    body = b"\x00%c%s\x00%c%c%s" % (len(topic), topic, number, len(properties), properties) + b'{"v":%d}' % number
    return b"\x32%c" % len(body) + body


def test_a_forbidden_value_that_mosquitto_passes_on_costs_nothing(project, mqtt):
    job = project.job(SCRIPT, source=mqtt.source())
    listener = Listener(project, job).until_said()
    with socket.create_connection(("127.0.0.1", mqtt.port), timeout=30) as sender:
        sender.sendall(b"\x10\x0d\x00\x04MQTT\x05\x02\x00\x3c\x00\x00\x00")
        sender.recv(1024)
        sender.sendall(publish(1, b"\x01\x02" + SITE))
        assert sender.recv(1024).startswith(b"\x40")
    mqtt.send({"v": 2})
    listener.until_stored(2, seconds=20).stop()
    assert listener.query("SELECT value, tags->>'site' FROM points ORDER BY 1") == [(1, "hall"), (2, None)]
    assert "Trying again" not in listener.log


def test_malformed_properties_cost_only_their_message(project):
    """Mosquitto refuses these itself, so the broker is a stand-in."""
    harmless = [b"\x01\x01\x01\x01", b"\x23\x00\x00", b"\x0b\x00", b"\x03\x00\x01\xff", b"\x08\x00\x01\x00"]
    malformed = [b"\x7f\x00", b"\x11\x00\x00\x00\x00", b"\x26\x00\x50a", b"\xff\xff\xff\xff\xff"]
    packets = [publish(number, SITE + odd) for number, odd in enumerate(harmless + malformed, 1)]
    packets.append(publish(10, SITE, b"plant/\xff"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(90)
        source = {"type": "mqtt", "host": "127.0.0.1", "port": server.getsockname()[1], "topic": "plant/#"}
        listener = Listener(project, project.job(SCRIPT, source=source))
        with server.accept()[0] as connection:
            connection.settimeout(30)
            connection.recv(1024)
            connection.sendall(b"\x20\x03\x00\x00\x00")
            connection.recv(1024)
            connection.sendall(b"\x90\x04\x00\x01\x00\x01" + b"".join(packets))
            acknowledged = connection.makefile("rb").read(40)
            listener.stop(status=3)
    assert acknowledged == b"".join(b"\x40\x02\x00%c" % number for number in range(1, 11))
    assert listener.query("SELECT value FROM points WHERE tags->>'site' = 'hall' ORDER BY 1") == [
        (value,) for value in (1, 2, 3, 4, 5, 10)
    ]
    assert listener.query("SELECT entity FROM points WHERE value = 10") == [(r"plant/\xff",)]
    assert listener.query("SELECT count(*) FROM rejects WHERE reason LIKE '%properties are malformed%'") == [(4,)]
