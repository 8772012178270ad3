"""Questions that the page asks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nicegui import ui

from pointsmith_plugins.playground.widgets import box, button, text


@contextmanager
def dialog(title: str, classes: str = "") -> Iterator[ui.dialog]:
    """Fill it within the block, and then await it. It leaves the page when it closes."""
    with ui.context.client.content, ui.dialog() as made, box(f"dialog {classes}"):
        text(title, "dialog-title")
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


async def ask_name(title: str, explanation: str, suggestion: str) -> str | None:
    with dialog(title) as asking:
        text(explanation, "dialog-text")
        field = ui.input("Name", value=suggestion).props("outlined dense autofocus")
        field.on("keydown.enter", lambda: asking.submit("Save"))
        field.on("focus", js_handler="(event) => event.target.select?.()")
        answers(asking, ["Save"])
    return (field.value or "").strip() if await asking else None
