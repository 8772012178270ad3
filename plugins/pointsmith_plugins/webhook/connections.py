"""Accepts a port's connections, and bounds their number so that idle ones keep out no one."""

import asyncio
import resource
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress

_MOST = 2048
_GRACE_SECONDS = 1.0
"""A connection has this long for its next request, before it can lose its place to a new one."""
_HANDSHAKE_SECONDS, _PAUSE_SECONDS = 10.0, 0.05


class Connections:
    """asyncio's own server accepts without limit, and would use up the files that the journal and the sinks need."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self.tls = tls
        """For the next connection. It is replaced when the certificate is renewed."""
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = _MOST if files == resource.RLIM_INFINITY else min(files // 2, _MOST)
        self._sockets: dict[object, socket.socket] = {}
        self._waiting_since: dict[object, float] = {}
        """Those that wait for their sender, oldest first."""
        self._opening: set[asyncio.Task[None]] = set()

    @property
    def is_full(self) -> bool:
        return len(self._sockets) >= self._most

    async def accept(self, listener: socket.socket, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        """Until it is cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:  # The client has gone, or the process has no file to spare.
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            try:
                while self.is_full and not self._drop_oldest():
                    await asyncio.sleep(_PAUSE_SECONDS)
            except asyncio.CancelledError:
                client.close()
                raise
            protocol = new_protocol()
            self._sockets[protocol] = client
            self.waits_for_sender(protocol)
            task = loop.create_task(self._open(protocol, client))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
            await asyncio.sleep(0)  # `sock_accept` lets nothing else run while clients queue.

    def waits_for_sender(self, protocol: object) -> None:
        """If it did already, it keeps its place in the order: requests that are refused earn nothing."""
        if protocol in self._sockets:
            self._waiting_since.setdefault(protocol, time.monotonic())

    def waits_for_job(self, protocol: object) -> None:
        self._waiting_since.pop(protocol, None)

    def forget(self, protocol: object) -> None:
        self._sockets.pop(protocol, None)
        self._waiting_since.pop(protocol, None)

    async def _open(self, protocol: asyncio.Protocol, client: socket.socket) -> None:
        loop, seconds = asyncio.get_running_loop(), _HANDSHAKE_SECONDS if self.tls else None
        try:
            await loop.connect_accepted_socket(
                lambda: protocol, client, ssl=self.tls, ssl_handshake_timeout=seconds, ssl_shutdown_timeout=seconds
            )
        except OSError:
            self.forget(protocol)

    def _drop_oldest(self) -> bool:
        protocol, since = next(iter(self._waiting_since.items()), (None, float("inf")))
        if time.monotonic() - since < _GRACE_SECONDS:
            return False
        with suppress(OSError):  # Its transport then sees the end, and closes it, at any stage of TLS too.
            self._sockets[protocol].shutdown(socket.SHUT_RDWR)
        self.forget(protocol)
        return True
