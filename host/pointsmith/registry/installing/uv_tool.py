"""An environment of `uv tool`. Each `uv tool install` replaces the one before, so all of its receipt is said again."""

import sys
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from pointsmith.registry.installing.base import Installer, is_installed, program, run
from pointsmith.registry.installing.packages import Package
from pointsmith.registry.installing.venv import Venv

_FILES = {
    "constraints": "--constraints",
    "overrides": "--overrides",
    "excludes": "--excludes",
    "build-constraint-dependencies": "--build-constraints",
}


class UvTool(Installer):
    RECORD = "uv-receipt.toml"

    def __init__(self, prefix: Path) -> None:
        super().__init__(prefix)
        self._receipt = tomllib.loads((prefix / self.RECORD).read_text("utf-8"))["tool"]
        self._uv = program("uv")
        self._tool, *others = self._receipt["requirements"]
        self._others = [old for old in others if "marker" in old or is_installed(old["name"])]

    def install(self, packages: Sequence[Package]) -> None:
        kept = [
            old
            for old in self._others
            if not any(package.replaces(old["name"], _recorded(old).requirement) for package in packages)
        ]
        fresh = {old["name"] for old in self._others if old not in kept}
        fresh |= {package.name for package in packages if package.direct and package.name}
        if self._can_reinstall(kept):
            self._reinstall(kept, packages, *(f"--reinstall-package={name}" for name in sorted(fresh)))
        else:
            Venv(self.prefix).install(packages)

    def uninstall(self, names: Sequence[str]) -> None:
        kept = [old for old in self._others if old["name"] not in names]
        if len(self._others) - len(kept) == len(names) and self._can_reinstall(kept):
            self._reinstall(kept, [])
        else:
            Venv(self.prefix).uninstall(names)

    def _can_reinstall(self, kept: Sequence[dict[str, Any]]) -> bool:
        gone = [str(path) for path in map(_path, [self._tool, *kept]) if path and not path.exists()]
        if gone:
            print(
                f"Notice: uv cannot record this change without {', '.join(gone)}, which it installed from and is gone. "
                "Make the change again after the next `uv tool install` or `uv tool upgrade`.",
                file=sys.stderr,
            )
        return not gone

    def _reinstall(self, kept: Sequence[dict[str, Any]], new: Sequence[Package], *options: str) -> None:
        arguments = [*_recorded(self._tool).arguments, *options, *_options(self._receipt.get("options", {}))]
        for package in *map(_recorded, kept), *new:
            arguments += ["--with-editable" if package.editable else "--with", package.requirement]
        # With no --python, uv could build the environment anew on another version.
        arguments += ["--python", self._receipt.get("python") or str(Path(sys.executable).resolve())]
        commands = self._receipt["entrypoints"]
        sharing = {command.get("from", self._tool["name"]) for command in commands} & {old["name"] for old in kept}
        arguments += [f"--with-executables-from={name}" for name in sorted(sharing)]
        with tempfile.TemporaryDirectory() as folder:
            for key, option in _FILES.items():
                if lines := [_recorded(each).requirement for each in self._receipt.get(key, ())]:
                    Path(folder, key).write_text("\n".join(lines), "utf-8")
                    arguments += [option, str(Path(folder, key))]
            folders = {"UV_TOOL_DIR": self.prefix.parent, "UV_TOOL_BIN_DIR": Path(commands[0]["install-path"]).parent}
            run(self._uv, "tool", "install", *arguments, **{name: str(path) for name, path in folders.items()})


def _path(entry: dict[str, Any]) -> Path | None:
    return next((Path(entry[key]) for key in ("path", "directory", "editable") if key in entry), None)


def _recorded(entry: dict[str, Any] | str) -> Package:
    """A requirement as the receipt has it."""
    if isinstance(entry, str):
        return Package(entry, entry)
    text = entry["name"] + (f"[{','.join(entry['extras'])}]" if entry.get("extras") else "")
    inside = {"subdirectory": entry["subdirectory"]} if "subdirectory" in entry else {}
    if path := _path(entry):
        text += f" @ {path.absolute().as_uri()}"
    elif "git" in entry:
        url, _, query = entry["git"].partition("#")[0].partition("?")
        inside = dict(parse_qsl(query))
        reference = next((inside.pop(key) for key in ("rev", "tag", "branch") if key in inside), None)
        text += f" @ git+{url}" + (f"@{reference}" if reference else "")
    elif "url" in entry:
        text += f" @ {entry['url']}"
    else:
        text += entry.get("specifier", "")
    text += f"#{urlencode(inside, safe='/')}" if inside else ""
    text += f" ; {entry['marker']}" if "marker" in entry else ""
    return Package(text, entry["name"], editable="editable" in entry)


def _options(options: dict[str, Any]) -> Iterator[str]:
    """The receipt's options have the names of those on the command line."""
    if "exclude-newer-span" in options:
        options = dict(options)
        options["exclude-newer"] = options.pop("exclude-newer-span")
    for name, values in options.items():
        if isinstance(values, dict):
            values = [f"{key}={value}" for key, value in values.items()]
        for value in values if isinstance(values, list) else [values]:
            if name == "index":
                address = f"{value['name']}={value['url']}" if value.get("name") else value["url"]
                if not value.get("explicit"):
                    yield f"--{'default-index' if value.get('default') else 'index'}={address}"
            elif value is not False:
                yield f"--{name}" if value is True else f"--{name}={value}"
