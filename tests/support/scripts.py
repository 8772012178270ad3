"""Runs the script processor in this process, and makes random documents for property tests."""

import json
import pickle
import textwrap
from datetime import datetime

import pytest

from pointsmith import JobContext, Message, Output, Reject
from pointsmith.base.times import to_micros
from pointsmith.records.batch import read_records
from pointsmith.records.columns import build_tables
from pointsmith.scripting.processor import ScriptProcessor, ScriptSettings

ARRIVAL = datetime.fromisoformat("2025-01-02T03:04:05Z")
AWKWARD_KEYS = [
    "a",
    "b",
    "a.b",
    "",
    "0",
    "1",
    "[0]",
    "a[0]",
    "['a']",
    "'",
    "\\",
    "a/b",
    "~0",
    "*",
    "$",
    " ",
    "é\n",
    "e:0",
]


class Scripted:
    def __init__(self, folder, script, *, init=None, files=None, settings=None, coverage=False, **job):
        folder = folder / "job"
        for name, text in {"parser.py": script, "init.py": init, **(files or {})}.items():
            if text is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(
                    text if isinstance(text, bytes) else textwrap.dedent(text).lstrip().encode()
                )
        block = {"init": "init.py" if init else None, **(settings or {})}
        built = ScriptProcessor(
            ScriptSettings.model_validate(block, context={"folder": folder}),
            JobContext(name="job", folder=folder, **job),
        )
        if coverage:
            built.note_lines()
        self.processor, self.output = pickle.loads(pickle.dumps(built)), Output()
        self.processor.load()
        self.processor.start(self.output)

    def feed(self, data=None, **message):
        self.output.clear()
        payload = json.dumps(data, default=repr).encode()
        message = {"payload": payload, "data": data, "time": to_micros(ARRIVAL)} | message
        self.processor.process(Message(**message), self.output)
        return self

    def records(self, data=None, **message):
        """As `--format jsonl` prints them, kind by kind."""
        tables = zip(
            ("point", "property", "event", "row", "message"),
            build_tables(self.feed(data, **message).output),
            strict=True,
        )
        return [record.as_json() for kind, table in tables for record in read_records(kind, table)]

    def points(self, data=None, **message):
        """Names and values, before nulls are dropped."""
        self.feed(data, **message)
        return list(zip(self.output.names, self.output.values, strict=True))

    def printed(self, data=None, **message):
        return [text for _, text in self.feed(data, **message).output.logs]

    def reject(self, data=None, **message):
        with pytest.raises(Reject) as caught:
            self.feed(data, **message)
        return caught.value


@pytest.fixture
def script(tmp_path):
    """Builds a `Scripted` from a parser's text."""
    return lambda text, **options: Scripted(tmp_path, text, **options)


def random_value(rng, depth=4):
    if depth and rng.random() < 0.55:
        return random_document(rng, depth - 1)
    return rng.choice([None, True, False, 0, rng.randrange(2**70), rng.random(), "", "text", "12"])


def random_document(rng, depth=4):
    if rng.random() < 0.35:
        return [random_value(rng, depth) for _ in range(rng.randrange(4))]
    return {key: random_value(rng, depth) for key in rng.sample(AWKWARD_KEYS, rng.randrange(5))}


def scalars(data, steps=()):
    """Each scalar after the steps to it, in document order."""
    if not isinstance(data, dict | list):
        return [(steps, data)]
    children = data.items() if isinstance(data, dict) else enumerate(data)
    return [found for key, child in children for found in scalars(child, (*steps, key))]
