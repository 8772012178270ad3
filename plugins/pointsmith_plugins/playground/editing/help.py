"""The script API in the page: a list to search, and what the editors' completion needs to know."""

import json
from dataclasses import asdict
from typing import Any

from nicegui import ui

from pointsmith.kit import shorten
from pointsmith.library.editing import script_api
from pointsmith_plugins.playground.model.outline import JsonNode
from pointsmith_plugins.playground.widgets import box, text

_OBJECTS = {"App": "app", "Input": "input"}
_MOST_KEYS = 2000


class Completion:
    def __init__(self) -> None:
        self._client = ui.context.client
        self._keys: object = None
        self._send(api={name: list(map(asdict, members)) for name, members in script_api().items()})

    def show(self, message: JsonNode | None) -> None:
        if (keys := message and _keys(message, _MOST_KEYS)) != self._keys:
            self._keys = keys
            self._send(message=keys)

    def _send(self, **facts: object) -> None:
        self._client.run_javascript(f"completion.learn({json.dumps(facts)})")


def _keys(value: JsonNode, room: int) -> dict[str, Any]:
    """An array's first item stands for all. An object's keys share its `room`."""
    if value.kind == "array":
        return {"item": _keys(value.children[0], room) if value.children else None, "text": "array"}
    if value.kind == "object":
        kept = value.children[: max(room, 0)]
        share = max(room // max(sum(bool(child.children) for child in kept), 1) - len(kept), 0)
        return {"keys": [(child.steps[-1], _keys(child, share)) for child in kept], "text": "object"}
    return {"text": shorten(value.token, 30)}


class ApiList:
    def __init__(self) -> None:
        with box("fill api") as self.root:
            search = ui.input(placeholder="Search the script API", on_change=lambda event: self.draw(event.value or ""))
            search.props("dense borderless debounce=150 aria-label='Search the script API'").classes("choice search")
            self._list = box("scrolls api-list")
        self._drawn: str | None = None

    def draw(self, wanted: str | None = None) -> None:
        """With no text, as it was."""
        wanted = (self._drawn or "") if wanted is None else wanted.strip().casefold()
        if wanted == self._drawn:
            return
        self._drawn, api = wanted, script_api()
        entries = [
            (f"{_OBJECTS.get(owner, owner)}.{member.name}".lstrip("."), member)
            for owner in sorted(api, key=lambda owner: owner not in _OBJECTS)
            for member in api[owner]
            if not member.inherited
        ]
        found = [(name, member) for name, member in entries if wanted in f"{name} {member.doc}".casefold()]
        with self._list.clear():
            for name, member in sorted(found, key=lambda entry: wanted not in entry[0].casefold()):
                with box("api-entry"):
                    with box("api-signature"):
                        text(name, "api-name")
                        text(member.signature)
                    text(member.doc, "api-doc")
            if not found:
                text("No name or description has that text.", "api-entry aside")
