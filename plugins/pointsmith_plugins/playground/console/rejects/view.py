"""A job's rejects: their reasons, the list, and one in full. A viewer is not shown the messages themselves."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pointsmith.kit import shorten
from pointsmith.library.browsing import RejectFilter, RejectGroup, StoreReader, reject_groups, reject_page
from pointsmith_plugins.playground.console.cells import Row, age_cell, cell, count_cell, moment
from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.following import Follower
from pointsmith_plugins.playground.console.parts.controls import Field, Notice, Pager, Vacancy, pane_title
from pointsmith_plugins.playground.console.parts.listing import Listing
from pointsmith_plugins.playground.console.rejects.actions import RejectActions, Target
from pointsmith_plugins.playground.model.outline import indented
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.widgets import box, button, telling_errors, text

_PAGE, _MOST_GROUPS, _LONGEST_MESSAGE = 50, 100, 20_000
_NONE = "task_alt", "No rejects", "A message that fails is kept here, to be mended and replayed."
_NO_MATCH = "search_off", "No reject matches", "Clear the search, or choose another reason."

Question = tuple[RejectFilter, int]
"""With the page."""


@dataclass(frozen=True)
class _Answer:
    groups: list[RejectGroup]
    found: int
    """In all groups."""
    rejects: list[dict[str, Any]]
    matching: int


def _answer(reader: StoreReader, question: Question) -> _Answer:
    chosen, page = question
    ungrouped = replace(chosen, group="")
    rejects, matching = reject_page(reader, chosen, most=_PAGE, skip=page * _PAGE)
    found = reject_page(reader, ungrouped, most=0)[1] if chosen.group else matching
    return _Answer(reject_groups(reader, ungrouped, most=_MOST_GROUPS), found, rejects, matching)


class RejectsView:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._shown: tuple[Question, _Answer] | None = None
        self._picked: int | None = None
        with box("view console rejects") as self.root:
            with box("pane reasons-pane"):
                with box("pane-head"):
                    self._jobs = [pane_title("Reasons")]
                with box("pane-body"):
                    self._groups = Listing("Reasons", lambda key: context.change(reason=key))
            with box("pane rejects-pane"):
                with box("pane-head"):
                    self._jobs.append(pane_title("Rejects"))
                    self._search = Field("Search", lambda words: context.change(search=words, is_step=False))
                    self._buttons = box("actions")
                notice = Notice()
                self._follower = Follower(context.store, _answer, self._show_answer, self.root, notice)
                self._actions = context.owner and RejectActions(context, context.owner, self.root, self._follower.again)
                with box("pane-body"):
                    self._list = Listing("Rejects", self._pick)
                    self._vacancy = Vacancy()
                self._pager = Pager(lambda page: context.change(page=page))
                with box("reject-details") as self._details:
                    with box("reject-head"):
                        self._heading = text("", "aside")
                        button("Close", self._unpick, symbol="close", look="bare")
                    self._reason, self._message = text("", "code reject-reason"), text("", "code reject-message")
        if self._actions:
            self._add_buttons(self._actions)
        self._draw(None)

    def show(self) -> None:
        place, job = self._context.place, self._context.job
        for label in self._jobs:
            label.text = place.job
        self._search.show(place.search)
        chosen = job and RejectFilter(job.name, place.reason, place.search, searches_all=bool(self._context.owner))
        if self._shown and (not chosen or self._shown[0][0].job != chosen.job):
            self._draw(None)
        self._follower.ask((chosen, place.page) if chosen else None)
        if not job:
            self._vacancy.show(_NONE)

    def pulse(self) -> None:
        self._follower.pulse()

    def _add_buttons(self, actions: RejectActions) -> None:
        on_many = {
            ("Replay", "replay"): actions.replay,
            ("Download", "download"): actions.download,
            ("Dismiss", "delete"): actions.dismiss,
        }
        self._list.add_actions({("Open", "edit"): actions.open, **on_many})
        with self._buttons:
            self._count = text("", "aside")
            for (name, symbol), action in on_many.items():
                button(f"{name} all", partial(self._on_listed, action), symbol=symbol, look="quiet").classes("once")

    async def _on_listed(self, action: Callable[[Target], Awaitable[None]]) -> None:
        if self._shown:
            await action(self._shown[0][0])

    def _show_answer(self, found: _Answer | None) -> None:
        question, place = self._follower.question, self._context.place
        self._draw((question, found) if question and found else None)
        if found and not found.rejects and place.view == "rejects":
            if place.page:
                self._context.change(page=max(found.matching - 1, 0) // _PAGE, is_step=False)
            elif place.reason and not place.search:  # Its last reject has gone.
                self._context.change(reason="", is_step=False)
        self._vacancy.show(None if found and found.rejects else _NO_MATCH if place.search else _NONE)

    def _draw(self, shown: tuple[Question, _Answer] | None) -> None:
        self._shown = shown
        (chosen, page), found = shown or ((RejectFilter(""), 0), _Answer([], 0, [], 0))
        if self._picked not in (reject["id"] for reject in found.rejects):
            self._picked = None
            self._details.set_visibility(False)
        every: list[Row] = [("", [count_cell(found.found), cell("All reasons", "fills strong"), cell("")])]
        groups = every * bool(found.groups) + [self._group_row(group) for group in found.groups]
        self._groups.show((), groups, active=chosen.group, subject=chosen.job)
        columns = "Reject", "Time, UTC", "Stage", "Reason", "From"
        self._list.show(columns, list(map(self._row, found.rejects)), active=self._picked, subject=f"{chosen} {page}")
        self._pager.show(page, _PAGE, len(found.rejects), found.matching)
        self._buttons.set_visibility(bool(found.rejects))
        if self._actions:
            self._count.text = f"{found.matching:,} listed"
        if not shown:
            self._vacancy.show(None)

    def _group_row(self, group: RejectGroup) -> Row:
        reason = cell(self._context.told(group.reason), "code wraps", group.stage, longest=300)
        return group.key, [count_cell(group.count, "strong"), reason, age_cell(group.latest, "right faint")]

    def _row(self, reject: dict[str, Any]) -> Row:
        return reject["id"], [
            cell(f"#{reject['id']}", "faint"),
            cell(moment(reject["time"]), "dim"),
            cell(reject["stage"], "badge bad"),
            cell(reject["reason"].partition("\n")[0], "code fills"),
            cell(re.sub(r"^/.*/", "", reject["origin"]), "dim origin"),  # A file by its name alone.
        ]

    async def _pick(self, number: int) -> None:
        if not self._shown:
            return
        [reject] = (each for each in self._shown[1].rejects if each["id"] == number)
        self._picked = number
        self._heading.text = f"#{number} · {moment(reject['time'], exact=True)} UTC · {reject['origin']}"
        self._reason.text = self._context.told(reject["reason"])
        self._message.text = ""
        self._details.set_visibility(True)
        self._draw(self._shown)
        if self._actions:
            with self.root, telling_errors():
                [whole] = await self._actions.fetch([number])
                if self._picked == number:
                    start = whole.raw[: 4 * _LONGEST_MESSAGE].decode(errors="backslashreplace")
                    self._message.text = printable(shorten(indented(start), _LONGEST_MESSAGE))

    def _unpick(self) -> None:
        self._picked = None
        self._draw(self._shown)
