"""Writes a new plugin's folder from `plugin_template/`."""

import re
from importlib.metadata import distributions
from keyword import iskeyword
from pathlib import Path
from string import Template

from pointsmith.api.hooks import API_VERSION
from pointsmith.base.errors import JobError
from pointsmith.registry.disabled import canonical
from pointsmith.registry.loading import HOST, built_ins, installed
from pointsmith.scripting.sandbox.rules import STANDARD_MODULES

_TEMPLATE = Path(__file__).with_name("plugin_template")


def write_plugin(folder: Path) -> list[Path]:
    """The folder's name is the distribution's. Returns the files."""
    name = folder.name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise JobError(f"{name!r} cannot name a plugin. Start with a letter, and use letters, digits and hyphens.")
    if folder.exists():
        raise JobError(f"Nothing was written, as {folder} exists. Move it, or choose another name.")
    short = canonical(name).removeprefix(f"{HOST}-").replace("-", "_")
    if _is_taken(name, short):
        raise JobError(f"A plugin named {name!r} would clash with Pointsmith or a library. Try {'my-' + short!r}.")
    values = {
        "name": name,
        "short": short,
        "module": f"{HOST}_{short}",
        "Title": short.title().replace("_", ""),
        "api": API_VERSION,
    }
    files = []
    for template in sorted(_TEMPLATE.rglob("*.template")):
        parts = template.relative_to(_TEMPLATE).with_suffix("").parts
        files.append(file := folder.joinpath(*(f"{HOST}_{short}" if part == "module" else part for part in parts)))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(Template(template.read_text("utf-8")).substitute(values), "utf-8")
    return files


def _is_taken(name: str, short: str) -> bool:
    """`short` names the source, transform, sink and decoder, and the module that scripts import."""
    ours = [each for kind in ("sources", "transforms", "sinks", "decoders") for each in built_ins().names(kind)]
    is_library = any(distributions(name=name)) and canonical(name) not in map(canonical, installed())
    return (
        is_library
        or short in (HOST, "plugins", *ours, *STANDARD_MODULES)
        or not short.isidentifier()
        or iskeyword(short)
    )
