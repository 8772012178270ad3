"""Which store a folder's jobs use, and whether the page may change it for one of them."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pointsmith import PointsmithError
from pointsmith.library import DEFAULT_STORE, JobStatus, find_jobs, job_name, status
from pointsmith.library.browsing import served_stores, store_near
from pointsmith_plugins.playground.model.files import ProjectFolder


class ProjectStore:
    def __init__(self, folder: ProjectFolder, path: Path | None) -> None:
        """Without a `path` it is that of the folder's `serve`, or else the folder's own, or the current folder's."""
        self._folder = folder
        self._named = path is not None
        self._candidates = [
            each.resolve() for each in ([path] if path else [folder.path / DEFAULT_STORE, DEFAULT_STORE])
        ]
        self._served: Path | None = None
        """It is kept when that `serve` stops, so that the page can say so."""
        self._above: list[Path] = []

    @property
    def path(self) -> Path:
        existing = (path for path in self._candidates + self._above if _is_store(path))
        return self._served or next(existing, self._candidates[0])

    @property
    def exists(self) -> bool:
        return _is_store(self.path)

    def look_for_serve(self, names: Collection[str]) -> bool:
        """Follows a `serve` of the folder's jobs, which have those `names`. Returns whether one runs on the store."""
        running = served_stores()
        if not self._named:
            own = self._folder
            near = [store for folder, store in running if own.holds(folder) or own.path.is_relative_to(folder)]
            preferred = [path for path in (self._served, *self._candidates) if path in near]
            self._served = next(iter(preferred + near), self._served)
            if not self.exists:
                with suppress(PointsmithError):  # A store further up may be held.
                    self._above = [store_near(own.path, names)]
        return self.path in (store for _, store in running)

    def path_within_reach(self) -> Path:
        """The store, unless the page may not change it."""
        path = self.path
        if not (self._named or self._folder.holds(path)):
            raise PointsmithError(
                f"The store {path} is outside the playground's folder. To change it from here, name it with --store."
            )
        return path

    def for_writing(self, job_file: Path) -> Path:
        """The store, unless that job may not write to it from here."""
        path, name = self.path_within_reach(), job_name(job_file)
        namesakes = [other for other in find_jobs(self._folder.path) if name_of(other) == name]
        if clash := self.clash(job_file, namesakes, status(job_file, store=path)[0]):
            raise PointsmithError(f"Nothing was done. {clash}")
        return path

    def clash(self, job_file: Path, namesakes: Collection[Path], running: JobStatus | None) -> str | None:
        """The store tells jobs apart only by name, so one job's script would run on another's messages."""
        served = [Path(running.file)] if running and running.file else []
        files = {path.resolve(): path for path in (*served, *namesakes, job_file)}
        if len(files) == 1:
            return None
        listed = " and ".join(sorted(map(self._folder.shown, files.values())))
        return f"{listed} have the same name, {name_of(job_file)!r}. Give one of them another `name`."


def name_of(job_file: Path) -> str:
    """A job file that cannot be read goes by its folder, as under `serve`."""
    try:
        return job_name(job_file)
    except PointsmithError:
        return job_file.parent.name


def _is_store(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0
