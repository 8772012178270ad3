"""The shape of sampled JSON, and the `tables` entries that load it. `crawl` and the playground share this.

shape = Shape.of(messages)                        # sampling.py makes one from files
for node in nodes(shape): ...                     # the tree
table_entry(shape, ("lines", None), "lines")      # a row for each of lines[]; job.py writes it as YAML
"""

from pointsmith.authoring.shapes.entries import default_paths, table_columns, table_entry, table_names
from pointsmith.authoring.shapes.tree import Node, Path, Shape, nodes, path_text, percent_null

__all__ = [
    "Node",
    "Path",
    "Shape",
    "default_paths",
    "nodes",
    "path_text",
    "percent_null",
    "table_columns",
    "table_entry",
    "table_names",
]
