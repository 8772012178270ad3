"""Storage behind fsspec: S3, Google Cloud Storage, SFTP, HDFS, and whatever else is installed for it."""

import shutil
import tempfile
import uuid
from typing import Any, BinaryIO

import fsspec

from pointsmith.base.errors import JobError
from pointsmith.kit.extras import require
from pointsmith.kit.files.access import Access
from pointsmith.kit.files.storage import File, FileError, Storage, split_url
from pointsmith.kit.tls import accept_private_authorities

_PROTOCOLS = {"s3a": "s3", "gcs": "gs", "ssh": "sftp"}
_EXTRAS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "sftp": ("paramiko", "sftp"), "webhdfs": ("requests", "hdfs")}
_BLOCK = 8 * 2**20


def connect(root: str, access: Access) -> Storage:
    scheme = root.partition(":")[0]
    protocol = _PROTOCOLS.get(scheme, scheme)
    if protocol in _EXTRAS:
        require(*_EXTRAS[protocol])
    if protocol == "sftp":
        from pointsmith.kit.files.sftp import SftpStorage

        return SftpStorage(root, access)
    options = _s3_options(access) if protocol == "s3" else _gcs_options(access) if protocol == "gs" else {}
    options = {name: value for name, value in options.items() if value is not None} | access.storage_options
    try:
        # A remembered listing would hide new files from the next run of a long-lived process.
        system, base = fsspec.url_to_fs(f"{root}/", skip_instance_cache=True, use_listings_cache=False, **options)
    except ImportError as error:
        raise JobError(f"{scheme}:// paths need a package that is not installed: {error}") from error
    except FileNotFoundError as error:
        raise FileError(f"Cannot sign in to {root}: there is no file {error.filename or error}.") from error
    except OSError as error:
        if protocol != "hdfs":
            raise
        advice = "hdfs:// needs Hadoop's libhdfs on this machine; webhdfs://HOST:9870/ does not"
        raise FileError(f"Cannot connect to {root}: {str(error).splitlines()[0]}. {advice}.") from error
    if protocol == "gs":
        from pointsmith.kit.files.gcs import GcsStorage

        return GcsStorage(system, base, is_google=not access.gcs.endpoint)
    if protocol == "webhdfs" and system.session.verify:
        system.session.mount("https://", _https_adapter())
    return Remote(system, base, replaces_whole=protocol == "s3")


def _https_adapter() -> Any:
    """For `requests`, which adds the authorities that the session names."""
    from requests.adapters import DEFAULT_POOLSIZE, HTTPAdapter
    from urllib3.util import create_urllib3_context

    accept_private_authorities(context := create_urllib3_context())
    adapter = HTTPAdapter()
    adapter.init_poolmanager(DEFAULT_POOLSIZE, DEFAULT_POOLSIZE, ssl_context=context)
    return adapter


def _s3_options(access: Access) -> dict[str, Any]:
    s3 = access.s3
    return {
        "key": s3.access_key,
        "secret": s3.secret_key and s3.secret_key.get_secret_value(),
        "token": s3.session_token and s3.session_token.get_secret_value(),
        "endpoint_url": s3.endpoint,
        "client_kwargs": s3.region and {"region_name": s3.region},
        "anon": s3.anonymous,
    }


def _gcs_options(access: Access) -> dict[str, Any]:
    gcs = access.gcs
    if gcs.service_account and not gcs.service_account.is_file():  # gcsfs would send the path as a token.
        raise FileError(f"Cannot sign in to Google Cloud Storage: there is no key file {gcs.service_account}.")
    # Left to itself, gcsfs would go on without signing in when it finds no credentials.
    token = "anon" if gcs.anonymous else str(gcs.service_account or "google_default")
    return {"token": token, "endpoint_url": gcs.endpoint}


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
        return File(url, "file", info["size"], modified, _first(info, "ETag", "generation", "etag", "fileId"))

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
