"""Runs a mapping in this process."""

import io
import pickle
import shlex
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from pointsmith import JobContext, Message, Output, Records
from pointsmith.base.times import to_micros
from pointsmith.records.arrays import add_origin
from pointsmith.records.columns import build_tables
from pointsmith.records.formats import printer
from pointsmith_plugins.json_job.mapping.processor import MappingProcessor
from pointsmith_plugins.json_job.mapping.settings import MappingSettings

NOW = "2024-05-15T10:30:00Z"


def build_mapping(*mappings, now=NOW, **block):
    job = JobContext(name="job", folder=Path(), fixed_time=to_micros(datetime.fromisoformat(now)))
    processor = MappingProcessor(MappingSettings(mappings=list(mappings), **block), job)
    processor.prepare()
    return pickle.loads(pickle.dumps(processor))


def run_mapping(data, *mappings, origin="/data/in/a.json", item=None, envelope=None, **block):
    processor, output = build_mapping(*mappings, **block), Output()
    params = {} if item is None else {"item": item}
    message = Message(data=data, time=processor.job.now(), origin=origin, params=params, envelope=envelope)
    processor.process(message, output)
    return output


def commands_of(output):
    streams, sequences = pa.array([""]).dictionary_encode(), pa.array([0])
    text = io.StringIO()
    printer("commands", text).write(Records(*(add_origin(t, streams, sequences, 0) for t in build_tables(output))))
    return text.getvalue()


def fields(commands):
    """Each command's fields in a fixed order, since theirs is free."""
    return [sorted(shlex.split(line, posix=False)) for line in commands.splitlines()]
