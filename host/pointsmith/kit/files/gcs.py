"""Google Cloud Storage, where an object may be stored packed and served unpacked."""

import sys
from contextlib import closing
from typing import Any, BinaryIO
from urllib.parse import quote

import aiohttp
from fsspec.asyn import sync

from pointsmith.kit.files.remote import Remote
from pointsmith.kit.files.storage import FileError
from pointsmith.kit.http import Connection, HttpError
from pointsmith.kit.http.session import Request, Session
from pointsmith.kit.tls import Tls


async def _connector() -> aiohttp.TCPConnector:
    """Accepts a private authority in the system's store. A connector has to be made inside its event loop."""
    return aiohttp.TCPConnector(ssl=Tls().context())


class GcsStorage(Remote):
    def __init__(self, system: Any, base: str, *, is_google: bool) -> None:
        super().__init__(system, base, replaces_whole=True)
        if not is_google:
            system.session_kwargs = {"connector": sync(system.loop, _connector), **system.session_kwargs}

    def open(self, url: str) -> BinaryIO:
        file: Any = super().open(url)
        if file.details.get("contentEncoding", "").lower() != "gzip":
            return file  # type: ignore[no-any-return]
        file.close()
        return self._download(url)

    def _download(self, url: str) -> BinaryIO:
        """In one request. Such an object reports its packed size and has no ranges, and gcsfs relies on both."""
        system = self._system
        address = system.url(self._path(url))
        if payer := system.requester_pays:
            address += f"&userProject={quote(payer if isinstance(payer, str) else system.project)}"
        system.credentials.apply(headers := dict[str, str]())
        try:
            with closing(Session(Connection(), max_size=sys.maxsize)) as session:
                return session.download(Request(url=address, home=address, headers=headers)).body
        except HttpError as error:
            raise FileError(f"Cannot read {url}: {error}") from error
