"""The message as a tree, with a menu on each value."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nicegui import ui
from nicegui.events import ValueChangeEventArguments

from pointsmith.kit import counted, encodable, shorten
from pointsmith_plugins.playground.model.outline import JsonNode
from pointsmith_plugins.playground.widgets import box, empty, icon, text

_MOST_NODES, _MOST_ITEMS, _OPEN_LINES = 3000, 50, 40
_HEADER = """
<div class="node" :class="{fault: props.node.fault}">
  <span class="node-key">{{ props.node.label }}</span>
  <span class="node-value" :class="'is-' + props.node.kind">{{ props.node.text }}</span>
</div>
"""


@dataclass(frozen=True)
class Action:
    symbol: str
    label: str
    detail: str
    run: Callable[[], Any]


class MessageTree:
    def __init__(self, actions: Callable[[JsonNode], list[Action]]) -> None:
        self._actions = actions
        self._values: dict[str, JsonNode] = {}
        self._vacant = empty("account_tree", "No tree yet", "The tree shows the first message, once that is JSON.")
        self._tree = ui.tree([], on_select=self._offer, on_expand=lambda: None).classes("tree")
        self._tree.props("dense no-connectors no-transition icon=sym_r_chevron_right").add_slot(
            "default-header", _HEADER
        )
        self._menus = box("")
        self._tree.set_visibility(False)

    def show(self, root: JsonNode | None, faults: list[str]) -> None:
        self._vacant.set_visibility(root is None)
        self._tree.set_visibility(root is not None)
        if root is None:
            return
        at_fault = [root.nearest(pointer) for pointer in faults]
        known, self._values = self._values, {}
        nodes: list[dict[str, Any]] = []
        expanded, lines = [], 0
        was_expanded = set(self._tree.props["expanded"])
        waiting = deque([(root, nodes)])
        while waiting:  # Level by level, so that a huge message loses its depths and not its last keys.
            value, siblings = waiting.popleft()
            node = _node(value)
            node["fault"] = value in at_fault
            siblings.append(node)
            self._values[node["id"]] = value
            children = list({child.steps[-1]: child for child in value.children}.values())
            room = max(_MOST_NODES - len(self._values) - len(waiting), 0)
            shown = children[: min(room, _MOST_ITEMS) if value.kind == "array" else room]
            if len(shown) < len(children):
                node["text"] += f", {len(shown):,} shown"
            waiting += ((child, node["children"]) for child in shown)
            fits = lines + len(shown) <= _OPEN_LINES or value is root
            leads_to_fault = any(each.steps[:-1][: len(value.steps)] == value.steps for each in at_fault)
            if leads_to_fault or (node["id"] in was_expanded if node["id"] in known else fits):
                expanded.append(node["id"])
                lines += len(shown)
        self._tree.props.update(nodes=nodes, expanded=expanded)

    def _offer(self, event: ValueChangeEventArguments[str | None]) -> None:
        if event.value not in self._values:
            return
        with self._menus.clear(), ui.menu().classes("popup value-menu") as menu:
            menu.props('target=".q-tree__node--selected .node" no-parent-event :transition-duration=0')
            menu.props("no-focus no-refocus")  # Or it takes the focus back from the editor that an action writes to.
            menu.on("show", js_handler="() => playground.enterMenu()").on("hide", self._tree.deselect)
            for action in self._actions(self._values[event.value]):
                with ui.menu_item(on_click=action.run):
                    icon(action.symbol)
                    with box("value-action"):
                        text(action.label)
                        text(shorten(action.detail, 70), "code")
        menu.open()


def _node(value: JsonNode) -> dict[str, Any]:
    sizes = {"object": counted(len(value.children), "key"), "array": counted(len(value.children), "item")}
    label = shorten(encodable(str(value.steps[-1])) or '""', 60) if value.steps else "message"
    content = sizes.get(value.kind) or shorten(value.token, 80)
    return {"id": ascii(value.pointer), "label": label, "kind": value.kind, "text": content, "children": []}
