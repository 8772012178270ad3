"""Pointsmith from Python: all that the commands do. docs/reference/library.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointsmith.engine.launcher import start_spare
    from pointsmith.engine.report import Summary
    from pointsmith.engine.tasks import Outcome
    from pointsmith.jobs.json_schema import job_schema
    from pointsmith.jobs.loader import job_name
    from pointsmith.jobs.paths import find_jobs
    from pointsmith.journal.rejects import Rejected
    from pointsmith.library.checking import CheckedJob, check, process
    from pointsmith.library.drafting import InferredSchema, NewJob, infer_schema, new_job
    from pointsmith.library.importing import import_jobs
    from pointsmith.library.plugins import enable_plugins, install_plugins, uninstall_plugins, write_plugin
    from pointsmith.library.rejects import list_rejects, read_rejects, replay_rejects, save_rejects
    from pointsmith.library.reporting import Reporter, RunFailed
    from pointsmith.library.running import run
    from pointsmith.library.series import Selection, Series, parse_moment, read_series
    from pointsmith.library.serving import serve
    from pointsmith.library.stores import DEFAULT_STORE, last_runs, query
    from pointsmith.library.testing import Verdict, Verdicts, run_tests
    from pointsmith.library.trials import Trial
    from pointsmith.registry.inventory import Entry, inventory
    from pointsmith.registry.loading import registry_for
    from pointsmith.service.log import log_libraries
    from pointsmith.store.database import python_rows
    from pointsmith.testing.fixture import Result

__all__ = [
    "DEFAULT_STORE", "CheckedJob", "Entry", "InferredSchema", "NewJob", "Outcome", "Rejected", "Reporter", "Result",
    "RunFailed", "Selection", "Series", "Summary", "Trial", "Verdict", "Verdicts", "check", "enable_plugins",
    "find_jobs", "import_jobs", "infer_schema", "install_plugins", "inventory", "job_name", "job_schema", "last_runs",
    "list_rejects", "log_libraries", "new_job", "parse_moment", "process", "python_rows", "query", "read_rejects",
    "read_series", "registry_for", "replay_rejects", "run", "run_tests", "save_rejects", "serve", "start_spare",
    "uninstall_plugins", "write_plugin",
]  # fmt: skip

# Each name is imported on first use, so that a command loads only what it needs.
_MODULES = {
    "engine.launcher": ("start_spare",),
    "engine.report": ("Summary",),
    "engine.tasks": ("Outcome",),
    "jobs.json_schema": ("job_schema",),
    "jobs.loader": ("job_name",),
    "jobs.paths": ("find_jobs",),
    "journal.rejects": ("Rejected",),
    "library.checking": ("CheckedJob", "check", "process"),
    "library.drafting": ("InferredSchema", "NewJob", "infer_schema", "new_job"),
    "library.importing": ("import_jobs",),
    "library.plugins": ("enable_plugins", "install_plugins", "uninstall_plugins", "write_plugin"),
    "library.rejects": ("list_rejects", "read_rejects", "replay_rejects", "save_rejects"),
    "library.reporting": ("Reporter", "RunFailed"),
    "library.running": ("run",),
    "library.series": ("Selection", "Series", "parse_moment", "read_series"),
    "library.serving": ("serve",),
    "library.stores": ("DEFAULT_STORE", "last_runs", "query"),
    "library.testing": ("Verdict", "Verdicts", "run_tests"),
    "library.trials": ("Trial",),
    "registry.inventory": ("Entry", "inventory"),
    "registry.loading": ("registry_for",),
    "service.log": ("log_libraries",),
    "store.database": ("python_rows",),
    "testing.fixture": ("Result",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"pointsmith.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
