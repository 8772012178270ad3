"""SenML (RFC 8428), whose records take their names and times from base fields in earlier ones."""

from collections.abc import Sequence
from typing import Any

_LABELS = {"bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"}

SENML_NOTE = "Guessed: each message is a SenML pack. Sure: it has base fields, and only SenML's labels."
SENML_PARSER = f"""\
from pointsmith.script import DateFromUnixTime, app, input

# {SENML_NOTE}
job, base = app.Entity, {{}}
for record in input.Json.ToObject():
    base |= {{label: value for label, value in record.items() if label.startswith("b")}}
    # The base name is taken for the device, and the rest for the point's name.
    app.Entity = base.get("bn", "").rstrip(":/") or job
    name = record.get("n") or "value"
    # Below 2**28, a time counts from the message's arrival.
    seconds = base.get("bt", 0) + record.get("t", 0)
    app.Time = DateFromUnixTime(seconds if seconds >= 2**28 else input.Time.timestamp() + seconds)
    tags = {{"unit": record.get("u", base.get("bu"))}}
    if "v" in record:
        app.WritePoint(name, base.get("bv", 0) + record["v"], tags=tags)
    if "s" in record:
        app.WritePoint(name + ".sum", base.get("bs", 0) + record["s"], tags=tags)
    for label in "vs", "vb", "vd":
        if label in record:
            app.WritePoint(name, record[label], tags=tags)
"""


def is_senml(messages: Sequence[Any]) -> bool:
    """A pack with no base fields needs nothing but the usual guesses."""
    if not all(isinstance(message, list) and all(isinstance(each, dict) for each in message) for message in messages):
        return False
    labels = {label for message in messages for record in message for label in record}
    return labels <= _LABELS and bool(labels & {"bn", "bt"})
