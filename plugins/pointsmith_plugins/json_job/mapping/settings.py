"""The settings of a mapping block, parsed as the job is loaded."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from pointsmith import Settings, TimeZone
from pointsmith.kit import TimeReader, did_you_mean
from pointsmith.kit.items import ItemList
from pointsmith.kit.placeholders import CalendarExpression, Placeholders, Template, parse_name
from pointsmith_plugins.json_job.mapping.json_path import PathTemplate
from pointsmith_plugins.json_job.mapping.references import (
    MESSAGE_PLACEHOLDERS,
    RECORD_PLACEHOLDERS,
    Reference,
    time_reference,
)


def _parsed_by(parse: Callable[[str], object]) -> GetPydanticSchema:
    text = core_schema.str_schema(coerce_numbers_to_str=True, min_length=1)
    written = core_schema.to_string_ser_schema(when_used="always")
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_after_validator_function(parse, text, serialization=written)
    )


def _selector(text: str) -> PathTemplate:
    return PathTemplate(text, (*MESSAGE_PLACEHOLDERS, "DATE_ITEM"))


def _checked_name(text: str) -> str:
    if text.startswith(("$.", "$[")):
        raise ValueError(f"{text!r} is a JSON Path. Name the field from the matched object down, as in a.b")
    parse_name(text)
    return text


def _split_commas(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


Text = Annotated[Template, Placeholders(*RECORD_PLACEHOLDERS)]
Where = Annotated[Reference, _parsed_by(Reference)]
Name = Annotated[str, AfterValidator(_checked_name)]
Names = Annotated[list[Name], BeforeValidator(_split_commas, json_schema_input_type=list[str] | str)]

_SERIES_SETTINGS = ("included_fields", "excluded_fields", "annotation_fields", "field_expressions")


class Rules(Settings):
    """One mapping: which objects to take, and what to make of each."""

    json_path: Annotated[PathTemplate, _parsed_by(_selector)] = Field(
        "$",
        validate_default=True,
        description="Picks the objects. A matched array stands for its elements.",
    )
    depth: int = Field(0, description="How many levels of fields are read. 0 or less: all.")
    renamed_fields: dict[Name, Name] = Field({}, description="New names, by old name. Other settings use the new.")
    field_expressions: dict[Name, Text] = Field({}, description="Replaces or adds a field's value.")
    custom_tags: dict[str, Text] = Field({}, description="More tags for series and messages, and keys for properties.")

    default_entity: Text | None = Field(None, description="The entity, without `entity_field`. Default: the job.")
    entity_field: Where | None = Field(None, description="Where the entity is.")
    entity_expression: Text | None = Field(None, description="Computes the entity, in place of the field's value.")
    entity_prefix: str = Field("", description="Goes before the entity.")

    time_field: Annotated[Reference, _parsed_by(time_reference)] | None = Field(
        None, description="Where the time is. Several fields are joined by +."
    )
    time_default: Text | None = Field(None, description="The time, without `time_field`; or `now`, `today`...")
    time_format: Annotated[TimeReader, _parsed_by(TimeReader)] = Field(
        "iso",
        validate_default=True,
        description="A Java time pattern, or iso, seconds, milliseconds, microseconds, nanoseconds or tivoli.",
    )
    time_zone: TimeZone | None = Field(None, description="For times with no offset. Default: the job's.")
    minimum_time: Annotated[CalendarExpression, _parsed_by(CalendarExpression.parse)] | None = Field(
        None, description="A calendar expression. Earlier objects are skipped and counted."
    )

    series: bool | None = Field(None, description="Whether to write points. Default: told from the other settings.")
    metric_prefix: str = Field("", description="Goes before each point's name.")
    included_fields: Names = Field([], description="Numbers among these are points, and the rest tags.")
    excluded_fields: Names = Field([], description="Fields to leave out of the series.")
    annotation_fields: Names = Field([], description="Fields to write as points of text.")
    metric_name_field: Where | None = Field(None, description="Where one more point's name is, or the name itself.")
    metric_value_field: Where | None = Field(None, description="Where that point's value is.")

    property: bool | None = Field(None, description="Whether to write properties. Default: if they have a type.")
    property_default_type: Text | None = Field(None, description="The type, without `property_type_field`.")
    property_type_field: Where | None = Field(None, description="Where the type is.")
    property_key_fields: Names = Field([], description="The fields of the key.")
    property_value_fields: Names = Field([], description="The values. Default: the other strings and booleans.")

    message: bool | None = Field(None, description="Whether to write events. Default: if a message_ setting is set.")
    message_default_type: Text | None = Field(None, description="The type tag, without `message_type_field`.")
    message_type_field: Where | None = Field(None, description="Where the type tag is.")
    message_default_source: Text | None = Field(None, description="The source tag, without `message_source_field`.")
    message_source_field: Where | None = Field(None, description="Where the source tag is.")
    message_tag_fields: Names = Field([], description="Fields to write as tags.")
    message_default: Text | None = Field(None, description="The text, without `message_field`.")
    message_field: Where | None = Field(None, description="Where the text is.")

    def writes_properties(self) -> bool:
        return self._any_set("property_") if self.property is None else self.property

    def writes_messages(self) -> bool:
        return self._any_set("message_") if self.message is None else self.message

    def writes_series(self) -> bool:
        if self.series is not None:
            return self.series
        return self._any_set("metric_", *_SERIES_SETTINGS) or not (self.writes_properties() or self.writes_messages())

    def _any_set(self, *prefixes: str) -> bool:
        return any(value for name, value in self if name.startswith(prefixes))

    def templates(self) -> Iterator[Template]:
        yield self.json_path.template
        value: Any
        for value in (*vars(self).values(), *self.custom_tags.values(), *self.field_expressions.values()):
            if isinstance(value, Template):
                yield value
            elif isinstance(value, Reference):
                yield from value.templates

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.metric_name_field) != bool(self.metric_value_field):
            raise ValueError("metric_name_field and metric_value_field go together: set both")
        if self.writes_properties() and not (self.property_default_type or self.property_type_field):
            raise ValueError("a property needs a type: set property_default_type or property_type_field")
        if not (self.writes_series() or self.writes_properties() or self.writes_messages()):
            raise ValueError("this mapping writes nothing: switch on series, property or message")
        if len(set(map(parse_name, self.renamed_fields.values()))) < len(self.renamed_fields):
            raise ValueError("renamed_fields gives two fields the same name")
        return self


class MappingSettings(Settings):
    mappings: list[Rules] = Field(min_length=1, description="Each is applied to every message, in turn.")
    item_lists: dict[str, ItemList] = Field({}, description="Lists for LOOKUP and `replacement_table`, by name.")
    replacement_table: dict[str, str] | str = Field(
        {}, description="New names for entities, by old name; or the name of an item list of old=new lines."
    )
    allow_empty: bool = Field(
        False, description="Whether a message that no JSON Path matches is skipped, not rejected."
    )

    @model_validator(mode="after")
    def _lists_exist(self) -> Self:
        wanted = {name for rules in self.mappings for template in rules.templates() for name in template.lists}
        if isinstance(self.replacement_table, str):
            wanted.add(self.replacement_table)
        for name in sorted(wanted - set(self.item_lists)):
            raise ValueError(f"item_lists has no list {name!r}.{did_you_mean(name, self.item_lists)}")
        return self
