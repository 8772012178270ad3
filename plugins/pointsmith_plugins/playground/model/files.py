"""The folder that is being worked in, and its files as an editor holds them."""

import codecs
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from pointsmith import JobError, PointsmithError


class ChangedOnDisk(PointsmithError):
    def __init__(self, files: list["OpenFile"]) -> None:
        super().__init__(f"Changed on disk since it was opened: {names_of(files)}.")
        self.files = files


class OpenFile:
    """A text, and what was on disk when it was read. The file need not exist."""

    def __init__(self, path: Path, new: str | bytes | None = None) -> None:
        """With `new` contents, a file that is there already counts as changed on disk. Bytes are written exactly."""
        self.path = Path(os.path.abspath(path))
        self.text = new if isinstance(new, str) else ""
        self._exact = new if isinstance(new, bytes) else None
        self._seen: bytes | None = None
        self._saved_text = ""
        self._earlier_digest: str | None = None
        self.is_new = new is not None
        if new is None:
            self.reload()

    @property
    def edited(self) -> bool:
        return self.is_new or self.is_retyped or self.is_gone

    @property
    def is_retyped(self) -> bool:
        return self.text != self._saved_text

    @property
    def is_gone(self) -> bool:
        """Whether it has been deleted since it was read."""
        return self._seen is not None and not os.path.exists(self.path)

    @property
    def digest(self) -> str:
        """Of what was on disk."""
        return "" if self._seen is None else self._earlier_digest or hashlib.sha256(self._seen).hexdigest()

    @property
    def changed_on_disk(self) -> bool:
        return self._on_disk() != self._seen or self._earlier_digest is not None

    def restore(self, text: str, digest: str) -> None:
        """An edit from an earlier page. If that was of another version of the file, the file has changed on disk."""
        self.text = with_plain_line_ends(text)
        if digest != self.digest and self.is_retyped:
            self._earlier_digest = digest or "none"

    def reload(self) -> None:
        found = self._on_disk()
        try:
            text = (found or b"").decode("utf-8-sig")
        except UnicodeDecodeError:
            raise JobError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
        self.text = self._saved_text = with_plain_line_ends(text)
        self._seen, self.is_new, self._earlier_digest = found, False, None

    def _on_disk(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise JobError(f"Cannot read {self.path}: {error.strerror}.") from error

    def _write(self, target: Path) -> None:
        """Whole or not at all, with the line ends, byte order mark and permissions that it had."""
        before = self._seen or b""
        content = self.text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode(errors="replace")
        content = self._exact or codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8) + content
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{secrets.token_hex(8)}.saving")
        try:
            with open(temporary, "xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        self._seen, self._saved_text, self.is_new, self._earlier_digest = content, self.text, False, None


class ProjectFolder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise JobError(f"There is no folder {path}. Name the folder that holds your jobs and their samples.")
        self.path = path.resolve()

    def holds(self, path: Path) -> bool:
        """Whether it is inside, wherever its links lead."""
        return Path(os.path.realpath(path)).is_relative_to(self.path)

    def shown(self, text: str | Path) -> str:
        """With its paths relative to the folder."""
        return str(text).replace(f"{self.path}{os.sep}", "")

    def save(self, files: Iterable[OpenFile], *, overwrite: Iterable[OpenFile] = ()) -> None:
        """Writes none of them if one is outside the folder, or has changed on disk and is not in `overwrite`."""
        files, agreed = list(files), set(overwrite)
        for file in files:
            if not self.holds(file.path):
                raise PointsmithError(
                    f"Nothing was saved: {os.path.realpath(file.path)} is outside {self.path}, and the playground "
                    "writes only there. Start it in a folder that holds both the job and its samples."
                )
        if changed := [file for file in files if file.changed_on_disk and file not in agreed]:
            raise ChangedOnDisk(changed)
        for file in files:
            try:
                file._write(Path(os.path.realpath(file.path)))
            except OSError as error:
                raise PointsmithError(f"Cannot write {self.shown(file.path)}: {error.strerror}.") from error


def names_of(files: Iterable[OpenFile]) -> str:
    return ", ".join(file.path.name for file in files)


def with_plain_line_ends(text: str) -> str:
    """An editor counts a line end as one character."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
