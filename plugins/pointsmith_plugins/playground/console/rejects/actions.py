"""What the owner can do with one reject, or with all that are listed."""

import base64
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from nicegui import run, ui

from pointsmith import PointsmithError
from pointsmith.kit import counted, iso, to_datetime
from pointsmith.library import Rejected, dismiss_rejects
from pointsmith.library.browsing import RejectFilter, fetch_rejects, reading, reject_ids
from pointsmith_plugins.playground.console.context import Context, Owner
from pointsmith_plugins.playground.console.data.export import file_name
from pointsmith_plugins.playground.console.rejects.replay import Replayer
from pointsmith_plugins.playground.dialogs import ask, once
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.widgets import tell, telling_errors

_MOST_DOWNLOADED, _MOST_BYTES = 100_000, 32 << 20

Target = int | RejectFilter
"""One reject's id, or all that match."""


class RejectActions:
    def __init__(self, context: Context, owner: Owner, root: ui.element, changed: Callable[[], None]) -> None:
        self._context, self._owner, self._root, self._changed = context, owner, root, changed
        self._replayer = Replayer()
        self._one_at_a_time = once(self._change)

    async def open(self, number: int) -> None:
        with self._root, telling_errors():
            job_file, [reject] = self._context.job_file(), await self.fetch([number])
            await self._owner.edit(job_file, Messages.of([reject.as_batch()]))

    async def replay(self, target: Target) -> None:
        await self._one_at_a_time(self._replay, target)

    async def dismiss(self, target: Target) -> None:
        await self._one_at_a_time(self._dismiss, target)

    async def download(self, target: Target) -> None:
        """One is its message's own bytes. Several are JSON Lines, with their reasons."""
        with self._root, telling_errors():
            job, ids = self._context.place.job, await self._ids(target)
            found = await self.fetch(ids[:_MOST_DOWNLOADED])
            if isinstance(target, int):
                suffix = ".json" if found[0].raw.lstrip()[:1] in (b"{", b"[") else ".bin"
                ui.download.content(
                    found[0].raw, file_name(job, f"reject-{target}") + suffix, "application/octet-stream"
                )
                return
            ui.download.content(
                await run.io_bound(_as_lines, found), file_name(job, "rejects.jsonl"), "application/jsonl"
            )
            if len(found) < len(ids):
                tell(
                    f"The file has only the oldest {len(found):,} of {len(ids):,}. Narrow the list for more.", bad=True
                )

    async def fetch(self, ids: Sequence[int]) -> list[Rejected]:
        def read(name: str) -> list[Rejected]:
            with reading(self._context.store.path) as reader:
                return fetch_rejects(reader, name, ids, most_bytes=_MOST_BYTES)

        job = self._context.job
        if not (job and (found := await run.io_bound(read, job.name))):
            raise PointsmithError("That reject has just been replayed or dismissed.")
        return found

    async def _change(self, action: Callable[[Target], Awaitable[None]], target: Target) -> None:
        self._root.classes("changing")
        try:
            with self._root, telling_errors():
                await action(target)
        finally:
            self._root.classes(remove="changing")
            self._context.overview.expire()
            self._changed()

    async def _replay(self, target: Target) -> None:
        label = self._context.place.job
        try:
            job_file = self._context.job_file()
            if not await self._owner.save_before_running(job_file):
                return
            store, ids = await run.io_bound(self._context.store.for_writing, job_file), await self._ids(target)
        except PointsmithError as error:
            self._replayer.refuse(f"{label}: {error}")
        else:
            await self._replayer.replay(label, job_file, ids, store)

    async def _dismiss(self, target: Target) -> None:
        """The rejects are counted before the question, so that none goes which came after it."""
        job, store = self._context.job, self._context.store
        if job is None:
            return
        path = await run.io_bound(store.for_writing, job.path) if job.path else store.path_within_reach()
        ids = await self._ids(target)
        explanation = (
            f"The store forgets {'this message' if len(ids) == 1 else 'these messages'} of {job.label} for good."
        )
        if await ask(f"Dismiss {counted(len(ids), 'reject')}?", explanation, "Dismiss"):
            left = set(ids).intersection(await self._ids(RejectFilter(job.name)))  # Some may have expired meanwhile.
            count = await run.io_bound(dismiss_rejects, {"name": job.name}, list(left), store=path)
            tell(f"Dismissed {counted(count, 'reject')}.")

    async def _ids(self, target: Target) -> list[int]:
        """Never none, which the library would take for all."""

        def read(chosen: RejectFilter) -> list[int]:
            with reading(self._context.store.path) as reader:
                return reject_ids(reader, chosen)

        if not (ids := [target] if isinstance(target, int) else await run.io_bound(read, target)):
            raise PointsmithError("No reject matches any more.")
        return ids


def _as_lines(rejects: list[Rejected]) -> bytes:
    lines = []
    for reject in rejects:
        fields: dict[str, Any] = {"id": reject.id, "time": iso(to_datetime(reject.time))}
        fields |= {name: getattr(reject, name) for name in ("origin", "stage", "sink", "reason")}
        fields["topic"] = reject.metadata["topic"]
        try:
            fields["message"] = reject.raw.decode()
        except UnicodeDecodeError:
            fields["message_base64"] = base64.b64encode(reject.raw).decode()
        lines.append(json.dumps(fields) + "\n")
    return "".join(lines).encode()
