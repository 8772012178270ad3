"""One way to reach files, wherever they are."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NoReturn

from pointsmith.base.errors import PointsmithError
from pointsmith.kit.files.access import Access
from pointsmith.kit.files.storage import File, FileError, Local, Missing, Storage, split_url


class Files:
    """Has `stat`, `entries`, `open`, `write` and `remove` for any path or URL, and `close`. It can be pickled.

    It connects to a server when that is first needed. Every failure is a `FileError` that names the file.
    """

    def __init__(self, access: Access | None = None) -> None:
        self._access = access or Access()
        self._storages: dict[str, Storage] = {"": Local()}

    def __reduce__(self) -> Any:
        return Files, (self._access,)

    def stat(self, url: str) -> File | None:
        with suppress(Missing), self._using(url, "read") as storage:
            return storage.stat(url)
        return None

    def entries(self, folder: str) -> list[File]:
        with suppress(Missing), self._using(folder, "list") as storage:
            return storage.entries(folder)
        return []

    @contextmanager
    def open(self, url: str) -> Iterator[BinaryIO]:
        """Whatever the block raises is taken for a failure to read the file."""
        try:
            with self._storage(url).open(url) as stream:
                yield stream
        except Exception as error:
            _explain(error, url, "read")

    def write(self, url: str, content: BinaryIO) -> None:
        """Others see the old contents or the new, never a part."""
        with self._using(url, "write") as storage:
            storage.write(url, content)

    def remove(self, url: str) -> None:
        with suppress(Missing), self._using(url, "delete") as storage:
            storage.remove(url)

    def close(self) -> None:
        while len(self._storages) > 1:
            self._storages.popitem()[1].close()

    @contextmanager
    def _using(self, url: str, action: str) -> Iterator[Storage]:
        try:
            yield self._storage(url)
        except Exception as error:
            _explain(error, url, action)

    def _storage(self, url: str) -> Storage:
        if (root := split_url(url)[0]) not in self._storages:
            from pointsmith.kit.files.connecting import connect

            self._storages[root] = connect(root, self._access)
        return self._storages[root]


def _explain(error: Exception, url: str, action: str) -> NoReturn:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        raise Missing(f"Cannot {action} {url}: it does not exist.") from error
    # Remote file systems share no base class for their errors.
    if isinstance(error, PointsmithError) or not (split_url(url)[0] or isinstance(error, OSError)):
        raise error
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    raise FileError(f"Cannot {action} {url}: {reason.splitlines()[0].rstrip('.')}.") from error
