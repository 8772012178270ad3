"""An environment of pipx, which keeps what was injected through `pipx reinstall`."""

import json
from collections.abc import Sequence

from pointsmith.registry.disabled import canonical
from pointsmith.registry.installing.base import Installer, host_pinned, is_installed, program, run
from pointsmith.registry.installing.packages import Package


class Pipx(Installer):
    RECORD = "pipx_metadata.json"

    def install(self, packages: Sequence[Package]) -> None:
        with host_pinned() as pinned:
            for package in packages:
                self._inject(package, pinned)

    def uninstall(self, names: Sequence[str]) -> None:
        for name in names:
            if name in self._injected():
                # A plugin may count Pointsmith among its dependencies.
                self._pipx("uninject", "--leave-deps", self.prefix.name, name)
            else:
                self._pipx("runpip", self.prefix.name, "uninstall", "--yes", name)

    def _inject(self, package: Package, pinned: dict[str, str]) -> None:
        # `inject` passes over what is installed. Its --force may reinstall the dependencies too, Pointsmith included.
        old = [name for name, source in self._injected().items() if package.replaces(name, source)]
        if old or is_installed(package.name):
            # If this fails, the old version is still there.
            self._pipx("runpip", self.prefix.name, "install", *package.arguments, **pinned)
        if old:
            self._pipx("uninject", "--leave-deps", self.prefix.name, *old)
        self._pipx("inject", self.prefix.name, *package.arguments, **pinned)

    def _injected(self) -> dict[str, str]:
        """Where each came from, by its name."""
        injected = json.loads((self.prefix / self.RECORD).read_bytes())["injected_packages"]
        return {canonical(name): record["package_or_url"] for name, record in injected.items()}

    def _pipx(self, *arguments: str, **environment: str) -> None:
        run(program("pipx"), *arguments, PIPX_HOME=str(self.prefix.parent.parent), **environment)
