"""Tries the texts again after each pause in the typing."""

import asyncio
from collections.abc import Callable

from nicegui import background_tasks, run

from pointsmith_plugins.playground.model.preview import Preview, PreviewRun

_PAUSE_SECONDS = 0.12
_PATIENCE_SECONDS = 0.5
"""How long an outdated trial may go on. It is usually quicker to let it end than to kill its worker."""


class LivePreview:
    def __init__(self, new_trial: Callable[[], PreviewRun], show: Callable[[Preview], None]) -> None:
        self._new_trial, self._show = new_trial, show
        self._edits = 0
        self._running = self._closed = False

    def changed(self) -> None:
        self._edits += 1
        if not self._running:
            self._running = True
            background_tasks.create(self._catch_up())

    def close(self) -> None:
        self._closed = True
        self._edits += 1

    async def _catch_up(self) -> None:
        try:
            while not self._closed:
                edits = self._edits
                await asyncio.sleep(_PAUSE_SECONDS)
                if edits == self._edits:
                    preview = await self._try(edits)
                    if edits == self._edits:
                        self._show(preview)
                    if edits == self._edits:
                        return
        finally:
            self._running = False

    async def _try(self, edits: int) -> Preview:
        trial = self._new_trial()
        result = asyncio.ensure_future(run.io_bound(trial.run))
        try:
            while edits == self._edits and not result.done():
                await asyncio.wait([result], timeout=_PATIENCE_SECONDS)
        finally:
            trial.stopper.stop()
        return await result
