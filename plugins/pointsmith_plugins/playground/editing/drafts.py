"""Has the browser keep the unsaved edits, and offers those that an earlier page left there."""

import json
from functools import partial
from typing import Any

from nicegui import ui

from pointsmith_plugins.playground.dialogs import once
from pointsmith_plugins.playground.editing.interface import WorkspaceInterface
from pointsmith_plugins.playground.model.drafts import Draft
from pointsmith_plugins.playground.widgets import box, button, icon, telling_errors, text

_ANSWER_SECONDS = 60


class Drafts:
    def __init__(self, space: WorkspaceInterface) -> None:
        self._space = space
        self._tracked: object = None
        self._offers = box("drafts")
        ui.timer(0.1, self._offer, once=True)

    def track(self) -> None:
        """Says which editors hold what. The browser reads their texts itself, also once the server is gone."""
        space, job = self._space, self._space.job
        editors, edited = space.schemas.editors | space.code.editors, space.edited
        tracked = {
            "folder": str(space.folder.path),
            "name": "a new job" if job.job_file.is_new else space.name,
            "job_file": str(job.job_file.path),
            "is_new": job.job_file.is_new,
            "topic": space.message.messages.topic,
            "message": {"id": space.message.editor.id, "edited": space.message.unsaved},
            "files": [
                {"id": editor.id, "edited": file in edited, "path": str(file.path), "digest": file.digest}
                for file, editor in editors.items()
            ],
        }
        if tracked != self._tracked:
            self._tracked = tracked
            self._call("track", tracked)

    async def _offer(self) -> None:
        found = await self._call("left", str(self._space.folder.path))
        with self._offers.clear():
            for each in found:
                with box("banner warn draft").props("role=status"):
                    icon("history")
                    text(f"This browser has kept unsaved edits to {each['name']}, from {each['time']}.", "banner-body")
                    with box("actions"):
                        button("Discard them", partial(self._discard, each["key"]), look="quiet")
                        button("Restore", once(partial(self._restore, each["key"])))

    async def _discard(self, key: str) -> None:
        await self._call("discard", key)
        await self._offer()

    async def _restore(self, key: str) -> None:
        space, kept = self._space, ""
        with space.root, telling_errors():
            if not await space.may_leave():
                return
            while piece := await self._call("read", key, len(kept)):
                kept += piece
            draft = Draft.read(kept)
            await space.open(draft.job(space.folder), draft.messages, as_edited=True)
            await self._discard(key)

    def _call(self, method: str, *arguments: object) -> Any:
        code = f"drafts.{method}(...{json.dumps(arguments)})"
        return self._offers.client.run_javascript(code, timeout=_ANSWER_SECONDS)
