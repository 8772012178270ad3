"""Keeps the runners in step with the job files of a folder."""

import threading
from functools import partial
from pathlib import Path

from pointsmith.base.errors import JobError
from pointsmith.engine.run import RunOptions
from pointsmith.jobs.loader import job_name_or_folder
from pointsmith.jobs.paths import find_jobs
from pointsmith.service.catalog import Loaded, changes
from pointsmith.service.control.server import offering
from pointsmith.service.log import log, log_error, wording
from pointsmith.service.runner import Runner
from pointsmith.service.timing import describe_plan
from pointsmith.store.database import Store

MOST_RUNS_AT_ONCE = 32
_HEALTH_SECONDS = 5.0


class Service:
    def __init__(self, folder: Path, store: Store, options: RunOptions) -> None:
        self._folder, self._store, self._options = folder, store, options
        self._slots = threading.Semaphore(MOST_RUNS_AT_ONCE)
        self._loaded: dict[Path, Loaded] = {}
        """The version in use, by job file."""
        self._broken: dict[Path, str] = {}
        self._runners: dict[str, Runner] = {}
        """By the job's name, and kept when it is removed: if it comes back, its last run may still be ending."""
        self._jobs: dict[str, Runner] = {}
        self._ended, self._refreshing = threading.Event(), threading.Lock()

    def jobs(self) -> dict[str, Runner]:
        """Those that have a job file now. The dict is replaced whole, so any thread may read it."""
        return self._jobs

    def run(self, stop: threading.Event) -> None:
        """Serves until `stop` is set, and then waits for each run to commit what it has read."""
        watcher = threading.Thread(target=self._watch_health, name="health")
        watcher.start()
        with offering(self._store.path, self.jobs, partial(log, "warning", "notice")):
            try:
                self.refresh()
                for _ in changes(self._folder, self._is_source, stop):
                    self.refresh()
            finally:
                log("info", "stopping", "Each run commits what it has read, and ends.")
                with self._refreshing:
                    self._ended.set()
                for runner in self._runners.values():
                    runner.close()
                for runner in self._runners.values():
                    runner.join()
                watcher.join()

    def refresh(self) -> None:
        """Any thread may call it."""
        with self._refreshing:
            if not self._ended.is_set():
                self._refresh()

    def _refresh(self) -> None:
        """A broken job is tried each time, since what it lacks may be a file that is not there yet."""
        paths = find_jobs(self._folder)
        self._broken = {path: reason for path, reason in self._broken.items() if path in paths}
        for path in set(self._loaded).difference(paths):
            log("info", "job_removed", "Its job file is gone.", job=self._name_of(path), file=str(path))
            self._retire(path)
        for path in paths:
            if path in self._broken or path not in self._loaded or self._loaded[path].changed:
                self._load(path)
        broken = {self._name_of(path): reason for path, reason in self._broken.items()}
        jobs = {name: self._runner(name) for name in (*map(self._name_of, self._loaded), *broken)}
        for name, runner in jobs.items():
            was_broken, runner.broken = runner.broken, broken.get(name)
            if was_broken != runner.broken:
                runner.watch_health()
        self._jobs = jobs

    def _watch_health(self) -> None:
        """The health of a job that is not at work changes only at the end of a run, where its runner looks."""
        while not self._ended.wait(_HEALTH_SECONDS):
            for runner in self._jobs.values():
                if runner.holds_lock or runner.activity.running_since:
                    runner.watch_health()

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
        runner = self._runner(name)
        self._jobs = self._jobs | {name: runner}
        plan = "It is paused, until `pointsmith resume`." if runner.paused else describe_plan(new.job)
        log("info", "job_reloaded" if old else "job_loaded", plan, job=name, file=str(path))
        runner.assign(new.job)

    def _runner(self, name: str) -> Runner:
        if name not in self._runners:
            self._runners[name] = Runner(name, self._store, self._options, self._slots, self.refresh)
        return self._runners[name]

    def _retire(self, path: Path) -> None:
        self._runners[self._loaded.pop(path).job.name].assign(None)

    def _name_of(self, path: Path) -> str:
        """A job that never loaded goes by its path, if a working job has its name."""
        if path in self._loaded:
            return self._loaded[path].job.name
        name = job_name_or_folder(path)
        return str(path) if any(loaded.job.name == name for loaded in self._loaded.values()) else name

    def _is_source(self, file: Path) -> bool:
        return any(file in loaded.stamps for loaded in self._loaded.values())
