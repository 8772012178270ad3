"""Pointsmith from Python: all that the commands do. docs/reference/library.md is the guide."""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.authoring.capture.saving import Captured
    from pointsmith.engine.backup import Backup
    from pointsmith.engine.history.comparison import Example, SeriesChange
    from pointsmith.engine.history.diff import Difference
    from pointsmith.engine.launcher import preload_workers
    from pointsmith.engine.report import Summary
    from pointsmith.engine.taps import Tapped
    from pointsmith.engine.tasks import Outcome
    from pointsmith.jobs.json_schema import job_schema
    from pointsmith.jobs.loader import job_name
    from pointsmith.jobs.paths import find_jobs
    from pointsmith.journal.rejects import Rejected
    from pointsmith.library.browsing.points import Selection
    from pointsmith.library.checking import CheckedJob, Connection, check, check_connections, process
    from pointsmith.library.control import pause, recent_log, resume, run_now, runs, status
    from pointsmith.library.drafting import InferredSchema, NewJob, infer_schema, new_job
    from pointsmith.library.history import capture, diff, past_messages, save_differences
    from pointsmith.library.importing import import_jobs
    from pointsmith.library.plugins import enable_plugins, install_plugins, uninstall_plugins, write_plugin
    from pointsmith.library.rejects import dismiss_rejects, list_rejects, read_rejects, replay_rejects, save_rejects
    from pointsmith.library.reporting import Reporter, RunFailed
    from pointsmith.library.running import run
    from pointsmith.library.series import Series, parse_moment, read_series
    from pointsmith.library.serving import serve
    from pointsmith.library.stores import DEFAULT_STORE, backup, last_runs, query
    from pointsmith.library.tapping import tap
    from pointsmith.library.testing import Verdict, Verdicts, run_tests
    from pointsmith.library.trials import Trial
    from pointsmith.registry.inventory import Entry, inventory
    from pointsmith.registry.loading import registry_for
    from pointsmith.service.log import log_libraries
    from pointsmith.service.status import JobStatus, SinkStatus
    from pointsmith.store.database import python_rows
    from pointsmith.testing.fixture import Result

__all__ = [
    "DEFAULT_STORE", "Backup", "Captured", "CheckedJob", "Connection", "Difference", "Entry", "Example",
    "InferredSchema", "JobStatus", "NewJob", "Outcome", "Rejected", "Reporter", "Result", "RunFailed", "Selection",
    "Series", "SeriesChange", "SinkStatus", "Summary", "Tapped", "Trial", "Verdict", "Verdicts", "backup", "capture",
    "check", "check_connections", "diff", "dismiss_rejects", "enable_plugins", "find_jobs", "import_jobs",
    "infer_schema", "install_plugins", "inventory", "job_name", "job_schema", "last_runs", "list_rejects",
    "log_libraries", "new_job", "parse_moment", "past_messages", "pause", "preload_workers", "process", "python_rows",
    "query", "read_rejects", "read_series", "recent_log", "registry_for", "replay_rejects", "resume", "run",
    "run_now", "run_tests", "runs", "save_differences", "save_rejects", "serve", "status", "tap", "uninstall_plugins",
    "write_plugin",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__)
