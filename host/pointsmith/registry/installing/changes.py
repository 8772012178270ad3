"""Installs or uninstalls, and then looks at what became of it."""

import json
import subprocess
import sys
from collections.abc import Sequence
from importlib import invalidate_caches

from pointsmith.base.errors import PointsmithError
from pointsmith.registry import disabled
from pointsmith.registry.installing import installer
from pointsmith.registry.installing.packages import Package
from pointsmith.registry.inventory import Entry
from pointsmith.registry.loading import HOST, installed


def install(packages: Sequence[Package]) -> list[Entry]:
    """Returns the plugins among them, and any that came with them."""
    before = _origins()
    installer().install(packages)
    asked = {package.name for package in packages}
    changed = [name for name, origin in _origins().items() if before.get(name) != origin or name in asked]
    # This process has imported what the installer may just have changed.
    listing = subprocess.run(
        [sys.executable, "-P", "-m", HOST, "plugins", "list", "--json"], capture_output=True, encoding="utf-8"
    )
    if listing.returncode or not listing.stdout:
        raise PointsmithError(
            f"It is installed, but Pointsmith no longer starts (exit status {listing.returncode}). "
            f"Remove it with: {HOST} plugins uninstall {' '.join(changed)}\n{listing.stderr}".rstrip()
        )
    entries = [Entry(**fields) for fields in json.loads(listing.stdout)]
    return [entry for entry in entries if disabled.canonical(entry.name) in changed]


def uninstall(names: Sequence[str]) -> None:
    wanted = list(map(disabled.canonical, names))
    installer().uninstall(wanted)
    if left := [name for name in _origins() if name in wanted]:
        raise PointsmithError(
            f"{', '.join(left)} is still there: another package needs it, or it is outside this environment. "
            f"To turn it off: {HOST} plugins disable {' '.join(left)}"
        )
    disabled.remove(wanted)


def _origins() -> dict[str, tuple[str | None, ...]]:
    """What each plugin's installer wrote down about it."""
    invalidate_caches()
    return {
        disabled.canonical(name): tuple(map(points[0].dist.read_text, ("RECORD", "direct_url.json")))
        for name, points in installed().items()
        if name != HOST and points[0].dist
    }
