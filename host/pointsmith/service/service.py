"""Keeps the runners in step with the job files of a folder."""

import threading
from pathlib import Path

from pointsmith.base.errors import JobError
from pointsmith.engine.run import RunOptions
from pointsmith.jobs.paths import find_jobs
from pointsmith.service.catalog import Loaded, changes
from pointsmith.service.log import log, log_error, wording
from pointsmith.service.monitor import Monitor
from pointsmith.service.runner import Runner, describe_plan
from pointsmith.store.database import Store

MOST_RUNS_AT_ONCE = 32


class Service:
    def __init__(self, folder: Path, store: Store, options: RunOptions, monitor: Monitor) -> None:
        self._folder, self._store, self._options, self._monitor = folder, store, options, monitor
        self._slots = threading.Semaphore(MOST_RUNS_AT_ONCE)
        self._loaded: dict[Path, Loaded] = {}
        """The version in use, by job file."""
        self._broken: dict[Path, str] = {}
        self._runners: dict[str, Runner] = {}
        """By the job's name, and kept when it is removed: if it comes back, its last run may still be ending."""

    def run(self, stop: threading.Event) -> None:
        """Serves until `stop` is set, and then waits for each run to commit what it has read."""
        try:
            self.refresh()
            for _ in changes(self._folder, self._is_source, stop):
                self.refresh()
        finally:
            log("info", "stopping", "Each run commits what it has read, and ends.")
            for runner in self._runners.values():
                runner.close()
            for runner in self._runners.values():
                runner.join()

    def refresh(self) -> None:
        """A broken job is tried each time, since what it lacks may be a file that is not there yet."""
        paths = find_jobs(self._folder)
        self._broken = {path: reason for path, reason in self._broken.items() if path in paths}
        for path in set(self._loaded).difference(paths):
            log("info", "job_removed", "Its job file is gone.", job=self._name_of(path), file=str(path))
            self._retire(path)
        for path in paths:
            if path in self._broken or path not in self._loaded or self._loaded[path].changed:
                self._load(path)
        self._monitor.jobs = {name: self._runners[name].status for name in map(self._name_of, self._loaded)}
        self._monitor.broken = {self._name_of(path): reason for path, reason in self._broken.items()}

    def _load(self, path: Path) -> None:
        old = self._loaded.get(path)
        try:
            new = Loaded.read(path)
            name = new.job.name
            if other := next((each for each in self._loaded if each != path and self._name_of(each) == name), None):
                raise JobError(f"{path}: the name {name!r} is taken by {other}. Give one of them another `name`.")
            if old:
                new.prove()
        except Exception as error:
            if self._broken.get(path) != wording(error):
                outcome = "The previous version keeps running. " if old else "The job is not run. "
                log_error("job_broken", error, outcome, job=self._name_of(path), file=str(path))
            self._broken[path] = wording(error)
            return
        if old and old.job.name != name:
            self._retire(path)
        self._broken.pop(path, None)
        self._loaded[path] = new
        log("info", "job_reloaded" if old else "job_loaded", describe_plan(new.job), job=name, file=str(path))
        if name not in self._runners:
            self._runners[name] = Runner(name, self._store, self._options, self._slots)
        self._runners[name].assign(new.job)

    def _retire(self, path: Path) -> None:
        self._runners[self._loaded.pop(path).job.name].assign(None)

    def _name_of(self, path: Path) -> str:
        """A job that never loaded goes by its folder, or by its path if a working job has that name."""
        if path in self._loaded:
            return self._loaded[path].job.name
        taken = any(loaded.job.name == path.parent.name for loaded in self._loaded.values())
        return str(path) if taken else path.parent.name

    def _is_source(self, file: Path) -> bool:
        return any(file in loaded.stamps for loaded in self._loaded.values())
