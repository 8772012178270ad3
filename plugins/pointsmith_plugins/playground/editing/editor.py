"""The code editor, and its marks."""

import json
from collections.abc import Callable
from typing import Any, Self

from nicegui import ui

from pointsmith.kit import shorten


class Editor(ui.codemirror):
    def __init__(self, text: str, language: Any, on_edit: Callable[[str], None]) -> None:
        super().__init__(text, language=language, line_wrapping=True, indent=" " * (4 if language == "Python" else 2))
        self.classes(language.lower())
        self.props.pop("theme")
        self.props[":theme"] = "Quasar.Dark.isActive ? 'githubDark' : 'githubLight'"
        self.on_value_change(lambda event: on_edit(event.value))

    def on(self, type: str, *arguments: Any, **options: Any) -> Self:
        if type == "update:value":
            options["js_handler"] = f"(changes) => (drafts.typedIn({self.id}), playground.sendInPieces(changes, emit))"
        return super().on(type, *arguments, **options)

    def show_faults(self, lines: dict[int, str], spans: list[tuple[int, int]]) -> None:
        """Tints lines, with a note at the end of each, and underlines spans."""
        marks: list[dict[str, Any]] = []
        rows = self.value.split("\n")
        for start, end in spans:
            marks.append({"kind": "mark", "from": start, "to": end, "class": "fault-span"})
            marks.append({"kind": "line", "line": self.value.count("\n", 0, start) + 1, "class": "fault-line"})
        for line, note in lines.items():
            line = min(line, len(rows))
            end = sum(map(len, rows[:line])) + line - 1
            marks.append({"kind": "line", "line": line, "class": "fault-line"})
            marks.append({"kind": "widget", "position": end, "text": shorten(note, 60), "class": "fault-note"})
        # Setting `decorations` would send the text along, and undo what has been typed in the meantime.
        self.run_method("setDecorations", marks)

    def insert(self, text: str, *, over_setting: str = "") -> None:
        self.client.run_javascript(f"playground.insert(...{json.dumps([self.id, text, over_setting])})")
