"""Loads the workload into DuckDB with dlt: with_dlt.py FILE STORE points|rows."""

import sys
from datetime import UTC, datetime, timedelta

import dlt
from dlt.common import json

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def messages():
    with open(sys.argv[1], "rb") as file:
        while lines := file.readlines(2**20):
            yield [json.loadb(line) for line in lines]


@dlt.resource(name="pumps", columns={"motor__amps": {"data_type": "json"}})
def rows():
    yield from messages()


@dlt.resource(name="points", columns={"time": {"data_type": "timestamp"}, "value": {"data_type": "double"}})
def points():
    def walk(node, name):
        if isinstance(node, dict):
            for key, child in node.items():
                walk(child, f"{name}.{key}" if name else key)
        elif isinstance(node, list):
            for index, child in enumerate(node):
                walk(child, f"{name}[{index}]")
        elif isinstance(node, str):
            found.append({"entity": device, "name": name, "time": time, "text": node})
        else:
            found.append({"entity": device, "name": name, "time": time, "value": float(node)})

    for page in messages():
        found = []
        for message in page:
            time, device = EPOCH + timedelta(milliseconds=message.pop("ts")), message.pop("device")
            walk(message, "")
        yield found


if __name__ == "__main__":
    store = dlt.destinations.duckdb(sys.argv[2])
    pipeline = dlt.pipeline("bench", pipelines_dir=sys.argv[2] + ".state", destination=store, dataset_name="loaded")
    # Each goes by the file format that is quicker for it.
    resource, file_format = {"points": (points, "parquet"), "rows": (rows, "jsonl")}[sys.argv[3]]
    pipeline.run(resource(), loader_file_format=file_format)
