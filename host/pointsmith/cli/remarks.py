"""What `new` and `try` say of a trial on standard error, beside its records."""

from collections.abc import Iterable

from pointsmith.authoring.advice import Adviser, Remark, why_no_records
from pointsmith.cli.console import say
from pointsmith.engine.tasks import Outcome

_MOST_SHOWN = 10


def advise(outcome: Outcome, adviser: Adviser) -> None:
    """Says why messages gave nothing, and what looks like a mistake."""
    empty = why_no_records(outcome)
    for remark in empty[:_MOST_SHOWN]:
        say(f"No records from {remark.origin}: {remark.text}.")
    if len(empty) > _MOST_SHOWN:
        say(f"No records from {len(empty) - _MOST_SHOWN:,} more.")
    warn(adviser.warnings(outcome))


def warn(remarks: Iterable[Remark]) -> None:
    for remark in remarks:
        say(f"Warning: {remark.origin}: {remark.text}.")
