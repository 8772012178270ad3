"""Builds the httpx client of a connection."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pointsmith.kit.http.settings import Connection

if TYPE_CHECKING:
    import httpx


def open_client(connection: Connection) -> "httpx.Client":
    """A client that signs every request in, and so follows no redirect. Threads may share it; close it after use."""
    import httpx

    from pointsmith.kit.http.signin import sign_in

    client = httpx.Client(
        auth=sign_in(connection.auth),
        headers={"User-Agent": "pointsmith", "Accept-Encoding": "gzip, deflate"},
        verify=connection.tls.context(),
        timeout=httpx.Timeout(connection.timeout, connect=connection.connect_timeout, pool=None),
        limits=httpx.Limits(max_connections=connection.max_connections),
    )
    client.headers.update(encoded(connection.headers))
    return client


def encoded(headers: Mapping[str, str]) -> dict[bytes, bytes]:
    """Headers as UTF-8, since httpx takes text only if it is ASCII."""
    return {name.encode(): value.encode() for name, value in headers.items()}
