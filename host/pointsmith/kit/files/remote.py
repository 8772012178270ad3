"""Storage behind fsspec: S3, Google Cloud Storage, SFTP, HDFS, and whatever else is installed for it."""

import shutil
import tempfile
import uuid
from datetime import datetime
from typing import Any, BinaryIO

from pointsmith.kit.files.storage import File, split_url

_BLOCK = 8 * 2**20


class Remote:
    def __init__(self, system: Any, base: str, *, replaces_whole: bool = False) -> None:
        self._system = system
        self._base = base.rstrip("/")
        self._replaces_whole = replaces_whole

    def _path(self, url: str) -> str:
        return self._base + split_url(url)[1] or "/"

    def stat(self, url: str) -> File:
        return self._describe(url, self._system.info(self._path(url)))

    def entries(self, folder: str) -> list[File]:
        path = self._path(folder)
        # Object stores list a folder's own marker too.
        listed = [info for info in self._system.ls(path, detail=True) if info["name"].strip("/") != path.strip("/")]
        return [self._describe(f"{folder}/{info['name'].rstrip('/').rpartition('/')[2]}", info) for info in listed]

    def _describe(self, url: str, info: dict[str, Any]) -> File:
        if info["type"] == "link":
            try:
                target = self.stat(url)
            except FileNotFoundError:
                return File(url, "other")
            return target._replace(kind="link") if target.kind == "folder" else target
        if info["type"] == "directory" or info["name"].endswith("/"):
            return File(url, "folder")
        modified = _first(info, "LastModified", "modificationTime", "mtime", "last_modified", "updated")
        file = File(url, "file", info["size"], modified, _first(info, "ETag", "generation", "etag", "fileId"))
        if not self._replaces_whole and isinstance(written := info.get("mtime"), datetime):
            return file._replace(written=written.timestamp() + 1)  # SFTP rounds down to the second.
        return file

    def open(self, url: str) -> BinaryIO:
        stream: BinaryIO = self._system.open(self._path(url), "rb", block_size=_BLOCK)
        return stream

    def write(self, url: str, content: BinaryIO) -> None:
        path = self._path(url)
        if self._replaces_whole:
            self._upload(path, content)
            return
        folder = path.rpartition("/")[0]
        self._system.makedirs(folder, exist_ok=True)
        self._upload(draft := f"{folder}/.{uuid.uuid4().hex}.tmp", content)
        self._replace(draft, path)

    def _upload(self, path: str, content: BinaryIO) -> None:
        # Staged, because fsspec would publish half an object if reading the content failed.
        with tempfile.NamedTemporaryFile() as staged:
            shutil.copyfileobj(content, staged, _BLOCK)
            staged.flush()
            self._system.put_file(staged.name, path)

    def _replace(self, draft: str, path: str) -> None:
        if "webhdfs" in self._system.protocol:  # Its plain rename leaves an existing file, and reports no error.
            self._system._call("RENAME", method="put", path=draft, destination=path, renameoptions="OVERWRITE")
        else:
            self._system.mv(draft, path)

    def remove(self, url: str) -> None:
        self._system.rm_file(self._path(url))  # `rm` would read the name as a glob.

    def close(self) -> None:
        pass


def _first(info: dict[str, Any], *names: str) -> str:
    return next((str(info[name]) for name in names if info.get(name)), "")
