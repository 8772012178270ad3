"""baseline.py's work on LoRaWAN uplinks, whose shapes vary: lorawan_baseline.py FILE STORE."""

import itertools
import json
import sys

import duckdb
import pyarrow as pa

from tests.benchmarks.baseline import SCHEMA


def points(lines):
    entities, names, times, values, texts = columns = [], [], [], [], []

    def walk(node, name):
        if isinstance(node, dict):
            for key, child in node.items():
                walk(child, f"{name}.{key}" if name else key)
        elif isinstance(node, list):
            for index, child in enumerate(node):
                walk(child, f"{name}[{index}]")
        elif node is not None:
            is_text = isinstance(node, str)
            entities.append(device)
            names.append(name)
            times.append(time)
            values.append(None if is_text else float(node))
            texts.append(node if is_text else None)

    for line in lines:
        message = json.loads(line)
        time, device = message.pop("_timestamp"), message.pop("devEUI")
        walk(message, "")
    return pa.table(list(columns), schema=SCHEMA)


if __name__ == "__main__":
    with duckdb.connect(sys.argv[2]) as store, open(sys.argv[1], "rb") as source:
        store.from_arrow(SCHEMA.empty_table()).create("points")
        while lines := list(itertools.islice(source, 7_000)):
            store.from_arrow(points(lines)).insert_into("points")
