"""What the parts of a `Workspace` may ask of it."""

from typing import Protocol

from nicegui import ui

from pointsmith_plugins.playground.editing.files import FilePane
from pointsmith_plugins.playground.editing.message import MessagePane
from pointsmith_plugins.playground.model.files import OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.store import ProjectStore


class WorkspaceInterface(Protocol):
    root: ui.element
    folder: ProjectFolder
    store: ProjectStore
    job: OpenJob
    message: MessagePane
    schemas: FilePane
    code: FilePane

    @property
    def name(self) -> str: ...

    @property
    def edited(self) -> list[OpenFile]: ...

    async def open(self, job: OpenJob, messages: Messages | None = None, *, as_edited: bool = False) -> None: ...

    def take(self, messages: Messages) -> None: ...

    async def may_leave(self) -> bool: ...

    async def named(self) -> bool: ...

    async def save(self) -> bool: ...

    async def write(self, files: list[OpenFile]) -> bool: ...
