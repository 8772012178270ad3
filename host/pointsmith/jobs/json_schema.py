"""The JSON Schema of a job file, for editors. It has the settings of every installed plugin."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from pointsmith.api.settings import Settings
from pointsmith.base.errors import JobError
from pointsmith.jobs.model import JobSettings, ProcessBlock, SinkBlock, SourceBlock, TransformBlock
from pointsmith.registry.loading import registry

Schema = dict[str, Any]

_FROM_ENVIRONMENT = {"type": "string", "pattern": r"\$\{(ENV\.\w|FILE\.)"}


class _Generator(GenerateJsonSchema):
    def emit_warning(self, kind: str, detail: str) -> None:
        """A default that is no JSON, such as a secret's, is simply left out."""

    def model_schema(self, schema: Any) -> Schema:
        described = super().model_schema(schema)
        if schema["schema"]["type"] == "function-before":
            described.pop("type", None)  # It has a short form too, such as `schedule: 5m`.
        return described


def job_schema(warn: Callable[[str], None]) -> Schema:
    """The JSON Schema of job files, in draft 7. A plugin that cannot be described is named, and takes any settings."""
    definitions: Schema = {"environment": _FROM_ENVIRONMENT}

    def describe(model: type[BaseModel], scope: str) -> Schema:
        schema = model.model_json_schema(ref_template=f"#/definitions/{scope}.{{model}}", schema_generator=_Generator)
        inner = schema.pop("$defs", {})
        definitions.update({f"{scope}.{name}": _with_environment(each) for name, each in inner.items()})
        return _with_environment(dict(inner[model.__name__]) if "$ref" in schema else schema)

    def block(kind: str, header: type[BaseModel]) -> Schema:
        common = describe(header, kind)
        common["properties"]["type"] = {"enum": registry().names(kind), "description": "Which kind this is."}
        del common["additionalProperties"]
        default = header.model_fields["type"].default
        common["allOf"] = []
        for number, name in enumerate(registry().names(kind)):
            try:
                own = describe(registry().get(kind, name).settings_model, f"{kind}{number}")
            except (JobError, TypeError, RuntimeError, AttributeError) as error:
                warn(f"The settings of {name!r} are left out. {error}")
                continue
            own["properties"] |= dict.fromkeys(common["properties"], True)
            is_this = {"properties": {"type": {"const": name}}, "required": [] if name == default else ["type"]}
            common["allOf"].append({"if": is_this, "then": own})
        definitions[kind] = common
        return {"$ref": f"#/definitions/{kind}"}

    def one_or_many(item: Schema) -> Schema:
        return {"anyOf": [item, {"type": "array", "items": item}]}

    schema = describe(JobSettings, "job")
    schema["properties"] |= {
        "source": block("sources", SourceBlock),
        "process": one_or_many(block("processors", ProcessBlock)),
        "transforms": one_or_many(block("transforms", TransformBlock)),
        "sinks": one_or_many(block("sinks", SinkBlock)),
    }
    if "decode" in (process := definitions["processors"]["properties"]):
        names, choices = registry().names("decoders"), []
        for number, name in enumerate(names):
            with suppress(JobError, TypeError, RuntimeError):
                own = describe(
                    getattr(registry().get("decoders", name), "settings_model", Settings), f"decoders{number}"
                )
                own["properties"]["type"] = True
                choices.append({"if": {"properties": {"type": {"const": name}}}, "then": own})
        with_settings = {
            "type": "object",
            "required": ["type"],
            "properties": {"type": {"enum": names}},
            "allOf": choices,
        }
        process["decode"] = {"anyOf": [{"enum": names}, with_settings], "description": process["decode"]["description"]}
    head = {"title": "Pointsmith job", "description": "A job file.", "required": ["source", "process"]}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema, **head, "definitions": definitions}


def _with_environment(model: Schema) -> Schema:
    """Any setting may be `${ENV.NAME}` or `${FILE.path}`, which give text that the setting then reads."""
    for name, setting in model.get("properties", {}).items():
        notes = {key: setting[key] for key in ("description", "default") if key in setting}
        rules = {key: value for key, value in setting.items() if key not in ("title", *notes)}
        if rules and rules != {"type": "string"}:
            rules = {"anyOf": [*(rules["anyOf"] if list(rules) == ["anyOf"] else [rules])]}
            rules["anyOf"].append({"$ref": "#/definitions/environment"})
        model["properties"][name] = notes | rules
    return model
