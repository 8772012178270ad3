"""Stands between paho and its socket, so that one system call serves many packets.

paho makes three reads or a write for each packet. Each lets go of the interpreter's lock, which a busy thread then
keeps for milliseconds: far too slow for a burst.
"""

import selectors
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

from paho.mqtt.client import Client

from pointsmith_plugins.mqtt_job.packets import packet_bounds

_READ_BYTES = 2**18
_AHEAD_BYTES = 2**24
"""How far reading may be ahead of decoding. A broker drops what it cannot write to a client's full socket."""
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class BufferedSocket:
    """What paho takes for its socket. Only `exchange`, `flush` and `close` touch the real one."""

    def __init__(self, real: Any) -> None:
        self._real = real
        self._received = bytearray()
        self._for_paho = BytesIO()
        self._unsent = bytearray()
        self._selector = selectors.DefaultSelector()
        self._selector.register(real, selectors.EVENT_READ)
        self.last_sent = time.monotonic()

    def recv(self, count: int) -> bytes:
        if not (data := self._for_paho.read(count)):
            raise BlockingIOError
        return data

    def send(self, data: bytes) -> int:
        self._unsent += data
        return len(data)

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

    def exchange(self, timeout: float) -> bool:
        """Sends and receives, waiting up to `timeout` if there is nothing to do. Returns whether there is now.

        It raises `OSError` once the connection has ended and its packets are taken.
        """
        size = len(self._received)
        try:
            self.flush()
            self._read_ahead()
            if len(self._received) == size and timeout > 0 and not self.has_packet:
                events = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._unsent else 0)
                self._selector.modify(self._real, events)
                if self._selector.select(timeout):
                    self._read_ahead()
        except OSError:
            if not self.has_packet:
                raise
        return len(self._received) > size or self.has_packet

    @property
    def has_packet(self) -> bool:
        return packet_bounds(self._received, 0) is not None

    def packets(self, most_bytes: int) -> Iterator[tuple[bytes, bytes]]:
        """Takes each one's fixed header and body, until that many bytes are taken."""
        while most_bytes > 0 and (bounds := packet_bounds(self._received, 0)):
            body, end = bounds
            packet = bytes(self._received[:body]), bytes(self._received[body:end])
            del self._received[:end]
            most_bytes -= end
            yield packet

    def offer(self, packet: bytes) -> None:
        """For paho's next read."""
        self._for_paho = BytesIO(packet)

    def close(self) -> None:
        self._selector.close()
        self._real.close()

    def _read_ahead(self) -> None:
        with suppress(*_NOT_NOW):
            while len(self._received) < _AHEAD_BYTES or not self.has_packet:
                if not (data := self._real.recv(_READ_BYTES)):
                    raise ConnectionError("The connection was lost")
                self._received += data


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
