"""What every source, processor and sink is built from: its own settings, and facts about the job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ValidationInfo

from pointsmith.api.settings_model import Settings as Settings
from pointsmith.base.times import clock

if TYPE_CHECKING:
    from pointsmith.api.tables import Column, Target


def _beside_job(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character, which \\0 in double quotes is. Use single quotes")
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


JobPath = Annotated[Path, AfterValidator(_beside_job)]
"""A setting that names a local file or folder, relative to the job file."""


@dataclass(frozen=True)
class Limits:
    """The job file's `limits`. Sizes are in bytes, and `depth`, `records` and `seconds` are for one message."""

    message_size: int = 32 * 2**20
    depth: int = 200
    records: int = 1_000_000
    seconds: float = 5.0
    memory: int = 2 * 2**30
    state_size: int | None = None
    """None for an eighth of `memory`."""


@dataclass(frozen=True, kw_only=True)
class JobContext:
    """What a source, processor or sink may know of its job: `self.job`."""

    name: str
    folder: Path
    """Where the job file is; its paths are relative to this."""
    timezone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    limits: Limits = field(default_factory=Limits)
    params: Mapping[str, Any] = field(default_factory=dict)
    """The job file's. A number such as 007 or 1.10 is a `pointsmith.kit.Numeral`, which keeps its spelling."""
    fixed_time: int | None = None
    """Set by `--now` and in tests. Use `now()`."""
    targets: Mapping[str, "Target"] = field(default_factory=dict)
    """The job file's `targets`: a `pointsmith.tables.Target` by table, with its `mode` and `key`. See `JobTables`."""
    columns: dict[str, list["Column"]] = field(default_factory=dict)
    """Lists of `pointsmith.tables.Column` by table: processors add them when they are built, and sinks read them."""
    outputs: set[str] = field(default_factory=set)
    """The local files and folders that sinks write: they add them when they are built, and sources pass them over."""
    inputs: set[tuple[str, str]] = field(default_factory=set)
    """What the source subscribes to, as (a broker's address, a filter). Sinks that publish keep out of these."""
    stateful: bool = False
    """For a source: whether the job's processors keep state, which is right only if one host sees every message."""

    def now(self) -> int:
        """The job's clock, in microseconds since 1970."""
        return clock() if self.fixed_time is None else self.fixed_time


S = TypeVar("S", bound=Settings)


class Component(Generic[S]):
    """A source, processor or sink. Its type argument is its settings model: `class Serial(Source[SerialSettings])`.

    `check` and `try` build it too, so `__init__` connects to nothing. It raises `JobError` for what is wrong.
    """

    settings_model: ClassVar[type[Settings]] = Settings
    files: Sequence[Path] = ()
    """The local files that it was built from. `serve` reloads the job when one changes."""

    def __init_subclass__(cls) -> None:
        for base in cls.__dict__.get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, Settings):
                    cls.settings_model = argument

    def __init__(self, settings: S, job: JobContext) -> None:
        self.settings = settings
        self.job = job
