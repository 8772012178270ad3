"""Has paho read from and write to memory, so that one system call serves many messages.

paho makes three reads and a write for each message. Each lets go of the interpreter's lock, which a busy thread then
keeps for milliseconds: far too slow for a burst.
"""

import selectors
import socket
import ssl
import time
from contextlib import suppress
from io import BytesIO
from typing import Any

from paho.mqtt.client import Client

_READ_BYTES = 2**18
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """What paho takes for its socket. Only `exchange`, `flush` and `close` touch the real one."""

    def __init__(self, real: Any) -> None:
        self._real = real
        self._received, self._size = BytesIO(), 0
        self._unsent = bytearray()
        self._selector = selectors.DefaultSelector()
        self._selector.register(real, selectors.EVENT_READ)
        self.last_sent = time.monotonic()

    def recv(self, count: int) -> bytes:
        if not (data := self._received.read(count)):
            raise BlockingIOError
        return data

    def send(self, data: bytes) -> int:
        self._unsent += data
        return len(data)

    def pending(self) -> int:
        return self._size - self._received.tell()

    def setblocking(self, flag: bool) -> None:
        self._real.setblocking(flag)

    def fileno(self) -> int:
        return int(self._real.fileno())

    def flush(self) -> None:
        """Sends as much as the system takes now."""
        with suppress(*_NOT_NOW):
            while self._unsent and (count := self._real.send(self._unsent)):
                del self._unsent[:count]
                self.last_sent = time.monotonic()

    def exchange(self, timeout: float) -> None:
        """Sends, and waits up to `timeout` to receive. Call it when nothing is `pending`. It raises `OSError`."""
        self.flush()
        if not (data := self._read()):
            self._selector.modify(self._real, selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0))
            data = self._read() if timeout > 0 and self._selector.select(timeout) else b""
        self._received, self._size = BytesIO(data), len(data)

    def close(self) -> None:
        self._selector.close()
        self._real.close()

    def _read(self) -> bytes:
        try:
            data: bytes = self._real.recv(_READ_BYTES)
        except _NOT_NOW:
            return b""
        if not data:
            raise ConnectionError("The connection was lost")
        return data


class BufferedClient(Client):
    buffer: BufferedSocket

    def _create_socket_connection(self) -> socket.socket:
        connection = super()._create_socket_connection()
        # The broker waits for the acknowledgements, which are too small for TCP to send without delay.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _create_socket(self) -> Any:
        self.buffer = BufferedSocket(super()._create_socket())
        return self.buffer
