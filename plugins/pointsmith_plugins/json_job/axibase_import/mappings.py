"""Converts the conversion settings of a JSON or Kafka configuration."""

import re
from typing import Any

from pydantic import ValidationError

from pointsmith_plugins.json_job.axibase_import.export import Block
from pointsmith_plugins.json_job.axibase_import.imported_job import ImportedJob, given
from pointsmith_plugins.json_job.mapping.settings import Rules

_ALWAYS = ("jsonPath", "defaultEntity", "entityField", "entityExpression", "entityPrefix")
_SECTIONS = {
    "time": ("timeField", "timeDefault", "timeFormat", "timeZone", "minimumTime"),
    "series": (
        *("metricPrefix", "includedFields", "excludedFields", "annotationFields"),
        *("metricNameField", "metricValueField"),
    ),
    "property": ("propertyDefaultType", "propertyTypeField", "propertyKeyFields", "propertyValueFields"),
    "message": (
        *("messageDefaultType", "messageTypeField", "messageDefaultSource", "messageSourceField"),
        *("messageTagFields", "messageDefault", "messageField"),
    ),
}
_LOOKUP = re.compile(r"""LOOKUP\(\s*(?:'([^']*)'|"([^"]*)")""")


def mapping_process(configuration: Block, default_tags: dict[str, str], imported: ImportedJob) -> dict[str, Any]:
    mappings = []
    for number, block in enumerate(configuration.blocks("settings"), 1):
        rules = _rules(block, default_tags)
        if not any(rules.get(kind) for kind in ("series", "property", "message")):
            imported.notes.append(f"Mapping {number} was left out: its series, property and message are all off.")
            continue
        _note_mistakes(rules, number, imported)
        mappings.append(rules)
    if not mappings:
        imported.notes.append("The export has no mapping, so every number becomes a point. Edit `mappings`.")
    if any(_reads_local_time(rules) for rules in mappings):
        imported.notes.append("Times with no offset were in the collector's zone, and are now UTC. Set `timezone`.")
    texts = [text for rules in mappings for value in rules.values() for text in _texts(value)]
    lists = sorted({single or double for text in texts for single, double in _LOOKUP.findall(text)})
    imported.notes += [
        f"LOOKUP reads the list {name!r}, which is not exported. Fill in `item_lists`." for name in lists
    ]
    return {"type": "mapping", "mappings": mappings or [{}], **given(item_lists={name: [] for name in lists})}


def _rules(block: Block, default_tags: dict[str, str]) -> dict[str, Any]:
    rules = _copied(block, _ALWAYS) | given(
        depth=block.number("depth"),
        renamed_fields=block.pairs("renamedFields"),
        custom_tags=default_tags | block.pairs("customTags"),
    )
    for section, names in _SECTIONS.items():
        # A section that is switched off keeps its old values, so the switch decides.
        values = _copied(block, names)
        if section == "series":
            values |= given(field_expressions=block.pairs("metricExpressions"))
        if block.flag(f"{section}Enabled"):
            rules |= values if section == "time" else {section: True} | values
        elif section == "series":
            rules["series"] = False
    if zone := re.fullmatch(r"(?:GMT|UTC)([+-])0?(\d+)(?::?00)?", rules.get("time_zone", "")):
        rules["time_zone"] = f"Etc/GMT{'-' if zone[1] == '+' else '+'}{zone[2]}"  # These names count westwards.
    return rules


def _copied(block: Block, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: block.strings(name) if name.endswith("Fields") else block.text(name) for name in names}
    return {re.sub("[A-Z]", r"_\g<0>", name).lower(): value for name, value in values.items() if value}


def _note_mistakes(rules: dict[str, Any], number: int, imported: ImportedJob) -> None:
    """Such a setting stays in the job, which `check` then refuses: without it the job would write other records."""
    try:
        Rules.model_validate(rules)
    except ValidationError as invalid:
        for error in invalid.errors():
            if "${ENV." not in str(error["input"]):
                setting = "".join(f" `{name}`" for name in error["loc"][:1])
                reason = error["msg"].removeprefix("Value error, ")
                imported.notes.append(
                    f"Mend mapping {number}'s{setting or ' settings'} before the job can run: {reason}"
                )


def _reads_local_time(rules: dict[str, Any]) -> bool:
    pattern = re.sub("'[^']*'", "", rules.get("time_format", "iso"))
    return "time_zone" not in rules and not re.search("[XxZzV]|seconds|^iso$", pattern)


def _texts(value: object) -> list[str]:
    return [value] if isinstance(value, str) else list(value.values()) if isinstance(value, dict) else []
