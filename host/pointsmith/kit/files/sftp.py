"""SFTP, to a server whose key is already known. fsspec on its own accepts any key."""

import io
import os
from contextlib import suppress
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from pointsmith.kit.files.access import Access
from pointsmith.kit.files.remote import Remote
from pointsmith.kit.files.storage import FileError

_SECONDS = 60


class _System(SFTPFileSystem):  # type: ignore[misc]
    cachable = False

    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        known_hosts = self.ssh_kwargs.pop("known_hosts")
        try:
            trusted, revoked = _read_known_hosts(known_hosts)
            for entry in reversed(trusted):  # Paramiko holds one key of a type for each name: the first wins.
                for name in entry.hostnames if entry.key not in revoked else ():
                    self.client.get_host_keys().add(name, entry.key.get_name(), entry.key)
            self.client.set_missing_host_key_policy(_Refuse(known_hosts, revoked))
            self.client.connect(self.host, **self.ssh_kwargs)
            self.ftp = self.client.open_sftp()
        except BaseException:
            self.client.close()
            raise
        self.ftp.get_channel().settimeout(_SECONDS)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path


def _read_known_hosts(path: str) -> tuple[list[Any], set[Any]]:
    """The plain entries, and the revoked keys. Paramiko's own reader fails at a marker, such as @cert-authority."""
    trusted, revoked = [], set()
    with suppress(FileNotFoundError), open(path, encoding="utf-8", errors="replace") as lines:
        for fields in filter(None, map(str.split, lines)):
            marker = fields.pop(0) if fields[0].startswith(("@", "#")) else None
            try:
                entry = HostKeyEntry.from_line(" ".join(fields))
            except (InvalidHostKey, paramiko.SSHException, ValueError):
                continue  # As OpenSSH does with a line that it cannot read.
            if entry and marker is None:
                trusted.append(entry)
            elif entry and marker == "@revoked":
                revoked.add(entry.key)
    return trusted, revoked


class _Refuse(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    def __init__(self, known_hosts: str, revoked: set[Any]) -> None:
        self._known_hosts = known_hosts
        self._revoked = revoked

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        if key in self._revoked:
            raise FileError(
                f"The host key of {hostname} ({key.fingerprint}) is marked @revoked in {self._known_hosts}. "
                "Ask the server's owner for a new one."
            )
        raise FileError(
            f"The host key of {hostname} ({key.fingerprint}) is not in {self._known_hosts}. If the server's owner "
            "confirms that fingerprint, add the key there with ssh-keyscan, or set `known_hosts` under `sftp`."
        )


class _Pipelined(io.RawIOBase):
    """Asks for a whole block at once. Paramiko would wait for each 32 KiB, or else fetch the whole file ahead."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._size = file.stat().st_size
        self._offset = 0

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._offset
        size = left if size < 0 else min(size, left)
        data = b"".join(self._file.readv([(self._offset, size)])) if size else b""
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


class SftpStorage(Remote):
    def __init__(self, root: str, access: Access) -> None:
        address, sftp = urlsplit(root), access.sftp
        known_hosts = str(sftp.known_hosts or os.path.expanduser("~/.ssh/known_hosts"))
        looks_around = not (sftp.password or sftp.key_file)
        options = {
            "port": address.port or 22,
            "username": address.username and unquote(address.username),
            "password": sftp.password and sftp.password.get_secret_value(),
            "key_filename": sftp.key_file and str(sftp.key_file),
            "look_for_keys": looks_around,
            "allow_agent": looks_around,
            "timeout": _SECONDS,
        }
        try:
            system = _System(address.hostname, known_hosts=known_hosts, **options | access.storage_options)
        except paramiko.BadHostKeyException as error:
            raise FileError(
                f"The host key of {root} ({error.key.fingerprint}) is not the one in {known_hosts}. "
                "Someone may be posing as the server. If its key was really changed, replace it in that file."
            ) from error
        except (paramiko.SSHException, FileNotFoundError) as error:
            reason = str(error).rstrip(".")
            raise FileError(f"Cannot sign in to {root}: {reason}. Check the user and the `sftp` settings.") from error
        super().__init__(system, "")

    def open(self, url: str) -> BinaryIO:
        return io.BufferedReader(_Pipelined(self._system.ftp.open(self._path(url), "rb")), 2**20)

    def _upload(self, path: str, content: BinaryIO) -> None:
        self._system.ftp.putfo(content, path)

    def remove(self, url: str) -> None:
        self._system.ftp.remove(self._path(url))

    def close(self) -> None:
        self._system.client.close()
