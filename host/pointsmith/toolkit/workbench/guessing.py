"""A first script and schema for some messages, as `new` and `schema` write them."""

from typing import Any

from pointsmith.authoring.guesses import guess_fields
from pointsmith.authoring.parsers import draft_parser
from pointsmith.authoring.schemas import generate_schema, schema_text
from pointsmith.errors import JobError, encodable


def script_for(messages: list[Any]) -> str:
    return encodable(draft_parser(messages))


def schema_for(messages: list[Any]) -> str:
    if not messages:
        raise JobError("A schema is generated from JSON messages. Paste one first.")
    return schema_text(generate_schema(messages, required=guess_fields(messages).required))
