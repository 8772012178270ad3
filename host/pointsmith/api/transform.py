"""Transforms work on a job's points after its processor: in the host, in the order of the messages, by column."""

from abc import ABC, abstractmethod
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeVar

from pydantic import Field

from pointsmith.api.setting_types import OneOrMore
from pointsmith.api.settings import Component, Settings

if TYPE_CHECKING:
    import pyarrow as pa


class TransformSettings(Settings):
    """The settings that every transform has."""

    names: Annotated[list[str], OneOrMore] = Field(
        default=["*"],
        min_length=1,
        description="The names of the points that it takes, with `*` and `?`. Default: all.",
    )
    entities: Annotated[list[str], OneOrMore] = Field(
        default=["*"], min_length=1, description="Their entities, likewise."
    )


class Step(Protocol):
    """Consecutive messages, as a transform gets them. Where one step ends and the next begins is a matter of chance.

    Times are microseconds since 1970. The job's clock follows the messages' arrival times, and never goes back.
    """

    @property
    def points(self) -> "pa.Table":
        """Those that its `names` and `entities` match, in order. There may be none.

        The columns are those of `Records.points`, and three more: `row` tells a point from the step's others, `clock`
        is the job's at the point's message, and `arrival` is when that came, or `clock` if that is later.
        """

    @property
    def clock(self) -> int:
        """The job's clock at the last message."""

    @property
    def end(self) -> int | None:
        """In the last step of a finite run, which has no points: when the run ended."""

    @property
    def replaces_duplicates(self) -> bool:
        """Whether the last point wins for a series and a time, as `on_duplicate: replace` asks."""

    def write(
        self,
        entity: str,
        name: str,
        tags: str,
        time: int,
        value: bool | int | float | str,
        *,
        row: int | None = None,
        due: int | None = None,
        replaces: bool | None = None,
    ) -> None:
        """Adds a point. `tags` is JSON text, as in the column, and `replaces` is as in `Point`.

        Its cause is the point with that `row`, or the clock's reaching `due`, or else the end of the step.
        """

    def skip(self, reason: str, count: int = 1, *, warn: bool = False) -> None:
        """Counts points for the summary. With `warn` they are a sign of trouble, which the log tells of at once."""


T = TypeVar("T", bound=TransformSettings)


class Transform(Component[T], ABC):
    """Each run gets a copy. Its points must depend only on the steps and `state`, and never on the machine's clock.

    An error that it raises fails the run, and nothing of that step is committed.
    """

    settings_model = TransformSettings
    stateful: bool = True
    """Whether it uses `state` or the clock. One that does is not given the points of a replayed reject."""
    watches: bool = False
    """Whether it gets the processor's own points, whatever earlier transforms did. It then can only `write`."""
    state: MutableMapping[str, Any]
    """Bytes, or JSON values other than None. A change commits with the records, at the cost of that change."""

    def state_version(self) -> str:
        """Saved state is dropped when this changes. Build it from the settings under which old state would be wrong."""
        return ""

    def start(self) -> None:
        """Called before a run's first step, once `state` is set."""

    @abstractmethod
    def apply(self, step: Step) -> "pa.Table":
        """Returns the points that go on: `step.points`, or some of them, perhaps with other values."""

    def restate(self, step: Step) -> None:
        """Before the first `apply` of a `--reprocess` that removes revisions: writes again all that could be revised.

        Those took the place of earlier results, and the messages may not give them a second time.
        """

    def due(self) -> int | None:
        """The clock's time at which it next has something to do. It then gets a step, though no message comes."""
        return None
