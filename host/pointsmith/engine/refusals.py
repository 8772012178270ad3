"""Records that a sink refused: how they become rejects, and which records a replay then sends that sink.

A record is known by its label (its kind and name) and by which of the message's records with that label it is.
That still finds it after the script has been mended.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from pointsmith.api.sink import Refusal
from pointsmith.base.errors import shorten
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.journal.commits import Commit
from pointsmith.journal.messages import unpack_messages
from pointsmith.journal.rejects import Rejected
from pointsmith.records.batch import Records
from pointsmith.records.kinds import CLASSES, Point, Property, Publication, Record, Row, from_json, parse_values
from pointsmith.records.values import to_json
from pointsmith.worker.plan import STATE_STAGE

_MOST_REASONS = 3


def as_rejects(sink: str, refusals: Iterable[Refusal], commits: Sequence[Commit]) -> list[Rejected]:
    """One reject for each message that had records refused. The commits are of one author."""
    by_message: dict[int, list[Refusal]] = defaultdict(list)
    for refusal in refusals:
        by_message[refusal.record.message].append(refusal)
    rejects = []
    for commit in commits if by_message else ():
        if not commit.messages:
            continue
        batches = unpack_messages(commit.messages)
        task = Task([Span(batch, 0, len(batch), batch.times) for batch in batches], commit.first_message)
        messages = [message for message in range(task.first, task.first + len(task)) if message in by_message]
        records = _records_of(commit.records, messages) if messages else {}
        for message in messages:
            refused = _describe(by_message[message], records.get(message, []), commit.revision)
            reason = _reason(sink, by_message[message])
            rejects.append(task.reject(message - task.first, stage="sink", reason=reason, sink=sink, refused=refused))
    return rejects


def still_refused(earlier: Sequence[Rejected], records: Records, holds: Callable[[Records], bool]) -> list[Rejected]:
    """Of an interrupted flush's refusals, those in the tables that it did commit. A repeat passes over these."""
    import pyarrow.compute as pc

    @cache
    def is_held(kind: str, table: str | None) -> bool:
        own = [each if name == kind else each[:0] for name, each in zip(CLASSES, records.tables, strict=True)]
        part = Records(*own)
        return holds(part if table is None else replace(part, rows=part.rows.filter(pc.field("table") == table)))

    def stands(described: dict[str, Any]) -> bool:
        record = _from_json(described["record"])
        return is_held(record.kind, record.table if isinstance(record, Row) else None)

    kept = ((reject, list(filter(stands, _described(reject)))) for reject in earlier)
    return [_with_described(reject, described) for reject, described in kept if described]


def joined(rejects: Iterable[Rejected]) -> list[Rejected]:
    """One reject for each message, with all the records that were refused of it."""
    by_message: dict[int, Rejected] = {}
    for reject in rejects:
        if earlier := by_message.get(reject.message):
            both = {(each["label"], each["nth"]): each for each in _described(earlier) + _described(reject)}
            reject = _with_described(reject, list(both.values()))
        by_message[reject.message] = reject
    return list(by_message.values())


def refuse_all(records: Records) -> list[Refusal]:
    return [Refusal(record, "it was still waiting for the sink at --reject-waiting") for record in records]


def records_to_resend(outcome: Outcome, revision: str | None) -> Records:
    """Of a replay's records, those that the refusing sink does not have. With no `revision`, those that it refused."""
    task = outcome.task
    failed = {reject.message for reject in outcome.rejects if reject.stage != STATE_STAGE}
    need_state = {reject.message for reject in outcome.rejects} - failed
    records = _records_of(outcome.records, range(task.first, task.first + len(task)))
    chosen: list[Record] = []
    for message, span in enumerate(task.spans, task.first):
        if message in failed:
            continue
        refused = span.batch.receipt.refused
        stored = {(each["label"], each["nth"]): each for each in refused["records"]}
        fresh = dict(_identified(records.get(message, [])))
        if revision and refused["revision"] != revision and message not in need_state:
            chosen += [new for key, new in fresh.items() if key in stored or key[1] >= refused["counts"].get(key[0], 0)]
            continue
        # The script is the same, or with today's state it would give other values: send what it gave then.
        origin: dict[str, Any] = {"message": message, "stream": span.batch.stream, "sequence": span.batch.sequences[0]}
        for key, each in stored.items():
            group = fresh[key].group if key in fresh else -1
            chosen.append(replace(_from_json(each["record"]), group=group, command=each["command"], **origin))
    return Records.of(chosen)


def _describe(refusals: list[Refusal], records: list[Record], revision: str) -> dict[str, Any]:
    places: dict[tuple[int, str], list[tuple[int, Record]]] = defaultdict(list)
    for (label, nth), record in _identified(records):
        places[record.group, label].append((nth, record))
    described = []
    for number, refusal in enumerate(refusals):
        record, label = refusal.record, _label(refusal.record)
        candidates = places[record.group, label]
        at = next((at for at, (_, candidate) in enumerate(candidates) if candidate == record), 0)
        nth = candidates.pop(at)[0] if candidates else -1 - number
        described.append({"label": label, "nth": nth, "record": _to_json(record), "command": record.command})
    return {"revision": revision, "counts": Counter(map(_label, records)), "records": described}


def _described(reject: Rejected) -> list[dict[str, Any]]:
    return list(reject.refused["records"]) if reject.refused else []


def _with_described(reject: Rejected, described: list[dict[str, Any]]) -> Rejected:
    return replace(reject, refused=(reject.refused or {}) | {"records": described})


def _reason(sink: str, refusals: list[Refusal]) -> str:
    causes = "; ".join(f"{shorten(_label(each.record))}: {each.reason}" for each in refusals[:_MOST_REASONS])
    more = f"; and {len(refusals) - _MOST_REASONS:,} more" if len(refusals) > _MOST_REASONS else ""
    return f"the sink {sink!r} refused {causes}{more}"


def _label(record: Record) -> str:
    if isinstance(record, Point):
        return f"the point {record.name}"
    if isinstance(record, Property):
        return f"the property {record.type}"
    if isinstance(record, Publication):
        return f"a message to {record.topic}"
    return f"a row of {record.table}" if isinstance(record, Row) else "an event"


def _identified(records: list[Record]) -> Iterator[tuple[tuple[str, int], Record]]:
    seen: Counter[str] = Counter()
    for record in records:
        label = _label(record)
        yield (label, seen[label]), record
        seen[label] += 1


def _records_of(records: Records, messages: Sequence[int]) -> dict[int, list[Record]]:
    import pyarrow.compute as pc

    wanted = pa.array(messages, pa.int64())
    by_message: dict[int, list[Record]] = defaultdict(list)
    for record in Records(*(table.filter(pc.is_in(table["message"], wanted)) for table in records.tables)):
        by_message[record.message].append(record)
    return by_message


def _to_json(record: Record) -> str:
    unprinted = {name: value for name in ("types", "replaces") if (value := getattr(record, name, None))}
    return to_json(record.as_json() | unprinted)


def _from_json(text: str) -> Record:
    return from_json(parse_values(text))
