"""The settings of a job file that the host reads. Each plugin has a model for the rest of its block."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from pointsmith.api.setting_types import Duration, Moment, OneOrMore, TimeZone
from pointsmith.api.settings import JobPath, Limits, Settings
from pointsmith.api.tables import Target
from pointsmith.jobs.schedule import Schedule
from pointsmith.scripting.lookups import Lookup
from pointsmith.tables.targets import check_target

OnDuplicate = Literal["keep", "replace"]


class LimitSettings(Settings):
    message_size: ByteSize = Field(default=ByteSize(Limits.message_size), gt=0, description="The largest message.")
    depth: int = Field(default=Limits.depth, gt=0, le=1000, description="The most levels in a message or state.")
    records: int = Field(default=Limits.records, gt=0, description="The most records from one message.")
    seconds: Duration = Field(default=Limits.seconds, gt=0, description="The longest that one message may take.")
    memory: ByteSize = Field(default=ByteSize(Limits.memory), ge=2**26, description="The most memory of one worker.")
    state_size: ByteSize | None = Field(
        default=None, gt=0, description="The largest app.State. Default: an eighth of `memory`."
    )


class ValidTimes(Settings):
    earliest: Moment | None = Field(default=None, description="A record before this time rejects its message.")
    latest: Moment | None = Field(default=None, description="A record after this time rejects its message.")
    past: Duration | None = Field(
        default=None, description="The most that a record may be older than its message's arrival."
    )
    future: Duration | None = Field(
        default=None, description="The most that a record may be ahead of its message's arrival."
    )


class JournalSettings(Settings):
    size: ByteSize = Field(
        default=ByteSize(2**31), ge=2**20, description="When the journal holds this much, the job takes no messages."
    )


class Retention(Settings):
    records: Duration | None = Field(
        default=None, gt=0, description="Points and events that are older leave the store and PostgreSQL."
    )
    rejects: Duration | None = Field(default=None, gt=0, description="Rejects of older messages are removed.")
    rejects_size: ByteSize | None = Field(
        default=ByteSize(2**30), gt=0, description="A listener's oldest rejects are removed to keep within this."
    )


def _records_alone(value: object) -> object:
    return value if isinstance(value, dict | Retention) else {"records": value}


class JobSettings(Settings):
    """All but `source`, `process`, `transforms` and `sinks`."""

    name: str | None = Field(default=None, min_length=1, description="Default: the folder's name.")
    samples: JobPath | None = Field(
        default=None, description="The test cases. Default: samples/<name> beside user_scripts/."
    )
    timezone: TimeZone = Field(default=ZoneInfo("UTC"), description="The zone of times that carry no offset.")
    max_rejects: int | None = Field(
        default=100, ge=0, description="One more stops the run. No default limit for a listener."
    )
    limits: LimitSettings = Field(default_factory=LimitSettings)
    params: dict[str, Any] = Field(default_factory=dict, description="Values for app.Params and from: params.")
    lookups: dict[str, Lookup] = Field(default_factory=dict, description="CSV or JSON tables for app.Lookup.")
    valid_times: ValidTimes | None = Field(default=None, description="The window that records' times must be in.")
    targets: dict[str, Annotated[Target, AfterValidator(check_target)]] = Field(
        default_factory=dict, description="How each table's rows are loaded."
    )
    on_duplicate: OnDuplicate | None = Field(
        default=None, description="Whether the store keeps or replaces a repeated point."
    )
    batch_size: int = Field(default=100_000, gt=0, description="The most messages in one commit.")
    commit_interval: Duration = Field(
        default=1.0, description="The longest that finished records wait for their commit."
    )
    retry_for: Duration = Field(default=30.0, description="How long a finite run waits for a sink that is down.")
    journal: JournalSettings = Field(default_factory=JournalSettings)
    history: Duration | None = Field(
        default=None,
        description="How long raw messages are kept, for `diff` and `--reprocess`. Default: 7d for MQTT, webhooks and "
        "HTTP, and else 0.",
    )
    retention: Annotated[Retention, BeforeValidator(_records_alone, json_schema_input_type=Retention | Duration)] = (
        Field(default_factory=Retention, description="How long data is kept. An age alone is that of `records`.")
    )
    schedule: Schedule | None = Field(default=None, description="When `serve` runs the job.")


Topics = Annotated[list[str], OneOrMore]


class SourceBlock(Settings):
    type: str = Field(description="The source's name: file, http, kafka, mqtt or a plugin's.")


class ProcessBlock(Settings):
    type: str = Field(default="script", description="The processor's name: script, mapping, tables, commands, skip...")
    topic: Topics = Field(default_factory=list, description="The topics that this block takes, with + # or *.")
    decode: str | dict[str, Any] | None = Field(
        default=None,
        description="The decoder: a name such as json, text, bytes or avro, or a block with `type` and its settings.",
    )
    schema_file: JobPath | None = Field(
        default=None, alias="schema", description="A JSON Schema that messages must pass."
    )


Kind = Literal["point", "property", "event", "row", "message"]
SELECTORS = {"point": "names", "row": "tables", "message": "topics"}
"""The setting of `only` that chooses among the records of a kind."""


class Only(Settings):
    kinds: Annotated[list[Kind], OneOrMore] = Field(
        default_factory=list, description="The kinds of record. Default: those that the other settings here name."
    )
    names: Topics = Field(default_factory=list, description="The points with these names, which may have * or ?.")
    tables: Topics = Field(default_factory=list, description="The rows of these tables, which may have * or ?.")
    topics: Topics = Field(default_factory=list, description="The messages to these topics, which may have +, # or *.")

    @model_validator(mode="after")
    def _chooses_something(self) -> Self:
        if not self.chosen_kinds:
            raise ValueError("this would let no record through. Give `kinds`, `names`, `tables` or `topics`")
        for kind, setting in SELECTORS.items():
            if getattr(self, setting) and kind not in self.chosen_kinds:
                raise ValueError(f"`{setting}` chooses among {kind}s, so add {kind} to `kinds`")
        return self

    @property
    def chosen_kinds(self) -> Sequence[str]:
        return self.kinds or [kind for kind, setting in SELECTORS.items() if getattr(self, setting)]


class TransformBlock(Settings):
    type: str = Field(description="The transform's name: window, rate, deadband, silence or a plugin's.")


class SinkBlock(Settings):
    type: str = Field(description="The sink's name: store, file, postgres, delta, influxdb, mqtt, kafka, http...")
    name: str | None = Field(default=None, min_length=1, description="What rejects call this sink. Default: its type.")
    only: Only | None = Field(default=None, description="The records that it gets. Default: all that it can hold.")
