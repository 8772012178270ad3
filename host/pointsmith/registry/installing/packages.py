"""From what a user types to what pip, uv and pipx all accept."""

import os
import re
import tomllib
from dataclasses import dataclass
from importlib.metadata import metadata, requires
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.registry.disabled import canonical
from pointsmith.registry.loading import HOST

_ARCHIVES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True)
class Package:
    requirement: str
    name: str | None
    """Canonical. None where only building it would tell, as for a bare git URL."""
    direct: bool = False
    """Whether it is a path or URL, whose contents may be new although its version is not."""
    editable: bool = False

    @property
    def arguments(self) -> list[str]:
        return ["--editable", self.requirement] if self.editable else [self.requirement]

    def replaces(self, name: str, source: str) -> bool:
        """Whether it is another version of what was installed from `source` under that name."""
        return self.name == name if self.name else _place(self.requirement) == _place(source)


def _place(requirement: str) -> tuple[str, str, str]:
    """Its address, without the name before it or the git reference after it."""
    url = urlsplit(requirement.rpartition(" @ ")[2])
    return url.hostname or "", unquote(url.path).partition("@")[0].rstrip("/").removesuffix(".git"), url.fragment


def package(text: str, *, editable: bool = False) -> Package:
    """`text` is a name with or without versions, a wheel, a folder or a URL."""
    found = _local(text, editable) or _remote(text)
    if editable and not found.editable:
        raise JobError(f"--editable needs a folder, and {text!r} is not one.")
    if found.name == HOST:
        raise JobError(
            f"{text!r} is Pointsmith itself, which this command never replaces. "
            f"To add an extra: {HOST} plugins install --extra NAME"
        )
    return found


def extra_packages(extra: str) -> list[Package]:
    """An extra's libraries. Asking an installer for `pointsmith[extra]` could fetch another package of that name."""
    known = metadata(HOST).get_all("Provides-Extra", [])
    if extra not in known:
        hint = did_you_mean(extra, known) or f" There are: {', '.join(known)}."
        raise JobError(f"Pointsmith has no extra {extra!r}.{hint}")
    found = []
    for requirement in map(Requirement, requires(HOST) or ()):
        marker, requirement.marker = requirement.marker, None
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            found.append(package(str(requirement)))
    return found


def _local(text: str, editable: bool) -> Package | None:
    """A bare word is a folder if that folder is a project: an index may have a stranger's package of its name."""
    location, extras = re.fullmatch(r"(?s)(.*?)(\[[\w, .-]*\])?", text).groups("")  # type: ignore[union-attr]
    path = Path(os.path.abspath(os.path.expanduser(location)))
    if not location or "://" in text or text.startswith("git@"):
        return None
    if (path / "pyproject.toml").is_file() or (path / "setup.py").is_file():
        return Package(f"{path}{extras}", _project_name(path), direct=True, editable=editable)
    if not (os.sep in location or location.startswith((".", "~")) or location.endswith(_ARCHIVES)):
        return None
    if path.is_dir():
        raise JobError(f"{location} is not a Python package: it has no pyproject.toml.")
    if not path.is_file():
        raise JobError(f"There is no file or folder {location}.")
    return Package(f"{path}{extras}", _archive_name(path.name), direct=True)


def _remote(text: str) -> Package:
    if login := re.fullmatch(r"(git@[\w.-]+):(.+)", text):
        text = f"git+ssh://{login[1]}/{login[2]}"
    if re.match(r"[a-z+]+://", text):
        name = _archive_name(unquote(urlsplit(text).path).rpartition("/")[2])
        is_repository = not text.startswith("git+") and not urlsplit(text).path.endswith(_ARCHIVES)
        return Package(f"git+{text}" if is_repository else text, name, direct=True)
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise JobError(f"{text!r} is not a package's name, a wheel, a folder or a git URL.") from None
    return Package(str(requirement), canonical(requirement.name), direct=requirement.url is not None)


def _project_name(folder: Path) -> str | None:
    try:
        return canonical(tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]["name"])
    except (OSError, ValueError, KeyError):  # The installer says what is wrong with it, if anything is.
        return None


def _archive_name(file_name: str) -> str | None:
    named = re.match(r"(.+?)-\d", file_name) if file_name.endswith(_ARCHIVES) else None
    return canonical(named[1]) if named else None
