import sys

import pytest

from pointsmith.registry.loading import registry
from tests.host.registry.environments import distribution_files


@pytest.fixture
def add_plugin(tmp_path_factory, monkeypatch):
    """Puts a distribution where this process, and those that it starts, find it."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    modules = []

    def add(name, code, **options):
        for file, text in distribution_files(name, code, **options).items():
            (site / file).parent.mkdir(exist_ok=True)
            (site / file).write_text(text)
        modules.append(name.replace("-", "_"))
        monkeypatch.syspath_prepend(site)
        registry.cache_clear()

    yield add
    registry.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)
