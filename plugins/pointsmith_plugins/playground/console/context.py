"""What the views of one browser tab share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from nicegui import ui

from pointsmith import PointsmithError
from pointsmith_plugins.playground.console.overview import JobEntry, Overview
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.store import ProjectStore
from pointsmith_plugins.playground.place import Place


class View(Protocol):
    root: ui.element

    def show(self) -> None:
        """It is in sight, and the place or the overview may have changed."""

    def pulse(self) -> None:
        """Twice a second, while it is in sight."""


class Owner(Protocol):
    """What only the owner's page can do."""

    async def edit(self, job_file: Path, messages: Messages | None = None) -> None: ...

    async def save_before_running(self, job_file: Path) -> bool:
        """Whether the job's files on disk are as the editor shows them."""


@dataclass
class Context:
    overview: Overview
    go: Callable[..., None]
    """Takes a `Place`, and `is_step=False` if Back is not to return to the present one."""
    owner: Owner | None
    """None on a view-only page."""
    place: Place = field(default_factory=Place)

    @property
    def store(self) -> ProjectStore:
        return self.overview.store

    @property
    def job(self) -> JobEntry | None:
        """The chosen job. One that has gone stays chosen, and is None."""
        return self.overview.snapshot.find(self.place.job)

    def change(self, *, is_step: bool = True, **fields: Any) -> None:
        """Goes to a place nearby, on its first page unless one is given."""
        self.go(replace(replace(self.place, page=0), **fields), is_step=is_step)

    def told(self, error: str) -> str:
        """The lines after an error's first may quote a script, which a viewer is not to see."""
        return self.overview.folder.shown(error if self.owner else error.partition("\n")[0])

    def job_file(self) -> Path:
        if not (self.job and self.job.path):
            raise PointsmithError(f"The job {self.place.job!r} has no job file in the playground's folder.")
        return self.job.path
