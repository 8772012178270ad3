"""A stand-in broker that is slow to answer a subscription, as a real one is behind a backlog on a poor link."""

import socket
import time

import pytest

from tests.support.listeners import Listener

pytestmark = pytest.mark.slow

CONNACK, SUBACK, SUBACK_REFUSED = b"\x20\x02\x01\x00", b"\x90\x03\x00\x01\x01", b"\x90\x03\x00\x01\x80"


def publish(number):
    body = b"\x00\x01t" + b"\x00%c" % number + b'{"v":%d}' % number
    return b"\x32%c" % len(body) + body


@pytest.fixture
def subscribing(project):
    """A listener, and the broker's end of its connection once it has asked to subscribe."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(90)
        port = server.getsockname()[1]
        source = {"type": "mqtt", "host": "127.0.0.1", "port": port, "topic": "t", "protocol": "3.1.1", "timeout": 3}
        listener = Listener(project, project.job(source=source))
        with server.accept()[0] as connection:
            connection.recv(1024)
            connection.sendall(CONNACK)
            connection.recv(1024)
            yield listener, connection


def test_a_backlog_that_outlasts_the_timeout_is_stored_as_it_comes(subscribing):
    listener, connection = subscribing
    for number in range(1, 21):
        connection.sendall(publish(number))
        time.sleep(0.2)
    connection.sendall(SUBACK)
    listener.until_said().stop()
    assert listener.values() == list(range(1, 21))


@pytest.mark.parametrize(
    ("answer", "words"), [(b"", "has not answered for 3 s"), (SUBACK_REFUSED, "refused the subscription to 't'")]
)
def test_a_subscription_that_is_ignored_or_refused_is_an_error(subscribing, answer, words):
    listener, connection = subscribing
    connection.sendall(answer)
    assert listener.process.wait(60) == 1
    assert words in listener.log
