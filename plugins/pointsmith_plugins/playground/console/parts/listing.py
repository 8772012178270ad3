"""A table whose rows come and go while it is being read."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nicegui import ui

from pointsmith_plugins.playground.console.cells import Row


class Listing(ui.element, component="listing.js"):
    def __init__(self, label: str, pick: Callable[[Any], Any] | None = None) -> None:
        """`pick` is given the key of a row that is clicked."""
        super().__init__()
        self.props.update({"label": label, "columns": (), "rows": (), "pickable": bool(pick), "actions": ()})
        self._keys: list[Any] = []
        if pick:
            self.on("pick", lambda event: pick(event.args) if event.args in self._keys else None)

    def add_actions(self, actions: Mapping[tuple[str, str], Callable[[Any], Any]]) -> None:
        """Buttons at the end of each row, by label and symbol."""
        self.props["actions"], by_label = tuple(actions), {label: call for (label, _), call in actions.items()}
        self.on("act", lambda event: by_label[event.args[0]](event.args[1]) if event.args[1] in self._keys else None)

    def show(self, columns: Sequence[str], rows: Sequence[Row], *, active: Any = None, subject: str = "") -> None:
        """It scrolls back to the top when its `subject` changes."""
        self._keys = [key for key, _ in rows]
        # NiceGUI would watch every list and dict for changes, but leaves tuples alone.
        fresh = {"columns": tuple(columns), "rows": tuple((key, tuple(cells)) for key, cells in rows)}
        for name, value in (fresh | {"active": active, "subject": subject}).items():
            if self.props.get(name) != value:
                self.props[name] = value
