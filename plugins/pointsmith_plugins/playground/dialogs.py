"""Questions that the page asks."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from nicegui import ui

from pointsmith import PointsmithError
from pointsmith.kit import encodable
from pointsmith_plugins.playground.widgets import box, button, text

P = ParamSpec("P")
T = TypeVar("T")


def once(action: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T | None]]:
    """While the action is under way, as at the second click of a double click, a call does nothing."""
    is_under_way = False

    async def call(*arguments: P.args, **options: P.kwargs) -> T | None:
        nonlocal is_under_way
        if is_under_way:
            return None
        is_under_way = True
        try:
            return await action(*arguments, **options)
        finally:
            is_under_way = False

    return call


@contextmanager
def dialog(title: str, classes: str = "") -> Iterator[ui.dialog]:
    """Fill it within the block, and then await it. It leaves the page when it closes."""
    with ui.context.client.content, ui.dialog() as made, box(f"dialog {classes}"):
        text(title, "dialog-title")
        made.props("no-backdrop-dismiss no-shake")  # The second click of a double click would close it.
        made.on("hide", made.delete)
        yield made


def answers(asking: ui.dialog, choices: Sequence[str]) -> None:
    """Cancel, which gives None, and a button for each choice. The last one leads."""
    with box("dialog-answers"):
        button("Cancel", asking.close, look="quiet")
        for choice in choices:
            button(choice, lambda _, choice=choice: asking.submit(choice), look="primary" * (choice == choices[-1]))


async def ask(title: str, explanation: str, *choices: str) -> str | None:
    with dialog(title) as asking:
        text(explanation, "dialog-text")
        answers(asking, choices)
    answer: str | None = await asking
    return answer


async def ask_name(title: str, explanation: str, suggestion: str, check: Callable[[str], object]) -> str | None:
    """`check` raises `PointsmithError` for a name that will not do. The dialog then stays open, and says why."""

    def submit() -> None:
        try:
            check(name := (field.value or "").strip())
        except PointsmithError as error:
            problem.text = encodable(str(error))
            field.run_method("focus")
        else:
            asking.submit(name)

    with dialog(title) as asking:
        text(explanation, "dialog-text")
        field = ui.input("Name", value=suggestion).props("outlined dense autofocus")
        field.on("keydown.enter", submit).on("focus", js_handler="(event) => event.target.select?.()")
        problem = text("", "dialog-error").props("role=alert")
        with box("dialog-answers"):
            button("Cancel", asking.close, look="quiet")
            button("Save", submit, look="primary")
    name: str | None = await asking
    return name
