"""The shape of the records, as text."""

from collections.abc import Iterator, Mapping

from pointsmith.library.editing import KeyPath, Shape, path_text

_WIDEST_LABEL = 50


def tree_lines(shape: Shape, tables: Mapping[KeyPath, str]) -> Iterator[str]:
    found = list(shape.nodes())
    last_child = {node.path[:-1]: node.path for node in found[1:]}

    def label(path: KeyPath) -> str:
        if not path:
            return "@"
        rails = ("   " if last_child[path[: end - 1]] == path[:end] else "│  " for end in range(1, len(path)))
        return "".join(rails) + ("└─ " if last_child[path[:-1]] == path else "├─ ") + path_text(path[-1:])

    labels = [label(node.path) for node in found]
    width = min(max(map(len, labels)), _WIDEST_LABEL)
    type_width = max(len(node.type) for node in found)
    for text, node in zip(labels, found, strict=True):
        table = f"  table {tables[node.path]}, from {path_text(node.path)}" if node.path in tables else ""
        yield f"{text:{width}}  {node.type:{type_width}}  {node.percent_null:>9}{table}"
