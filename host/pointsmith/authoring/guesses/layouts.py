"""Chooses among the candidates: the best that passes its trial on the samples."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pointsmith.authoring.guesses import labels
from pointsmith.authoring.guesses.collisions import Trial
from pointsmith.authoring.guesses.model import Certainty, Guess, GuessedField, Layout, PassedOver, Rows, RowsKind
from pointsmith.authoring.guesses.rows import covered, find_rows, rows_in
from pointsmith.authoring.guesses.times import TimeCandidate, time_candidates
from pointsmith.authoring.guesses.values import (
    EACH,
    Columns,
    Keys,
    at,
    columns_of,
    leaves,
    pointer_to,
    present,
    size,
    unpack,
    words,
)
from pointsmith.scripting.values import DECIMAL

_ENOUGH = 0.7
"""The share of the messages in which a field has to be usable."""
_BULK = 0.6
"""The share of a message's values from which one array counts as its content."""
_RARE = 0.02
"""Up to this share of the samples may collide by chance, as two messages in one second do."""
_MOST_ROWS = 10_000
_MOST_LOOPS = 4
_COUNTS = re.compile(r"(.*_)?(count|cnt|total|page|size|limit|offset|more|ttl|version|status|code|seq|id)")
_RECEIVERS = re.compile(r"rx_?(info|metadata)|gateways|gws|hotspots|base_?stations")


@dataclass(frozen=True)
class _Samples:
    """Messages, or the rows at one place in them."""

    objects: Sequence[Any]
    holders: Sequence[Hashable]
    """For each object, which object it is a row of."""
    key: str = ""
    """That of the rows in their holder."""
    depth: int = 0
    in_list: bool = False
    is_bulk: bool = True
    has_device: bool = False
    """Whether a holder names the device."""

    @property
    def least_share(self) -> float:
        """A row that lacks a field costs its whole message, which a minor list is not worth."""
        return _ENOUGH if self.is_bulk else 1


def guess_fields(
    messages: Sequence[Any], documents: Sequence[Any] = (), each: Keys | None = None, senders: Sequence[Hashable] = ()
) -> Guess:
    """From decoded messages. If they are the elements at `each` of some `documents`, those may have what they lack.

    Messages from different `senders` are taken to be of different series.
    """
    messages, packed = unpack(messages)
    around = _layout(_messages([_without(document, each) for document in documents])) if each else Layout()
    # Elements of documents from different devices, or with different times, do not collide.
    holders: list[Hashable] = list(senders) or [0] * len(messages)
    times: list[Hashable] = [0] * len(messages)
    if each:
        sources = [document for document in documents for _ in rows_in(at(document, each), RowsKind.OBJECTS)]
        for index, document in enumerate(sources[: len(messages)]):
            holders[index] = around.device and str(at(document, around.device.keys))
            times[index] = str(around.time and at(document, around.time.keys))
    key = each[-1] if each else ""
    samples = _Samples(messages, holders, key, in_list=each is not None, has_device=_is_firm(around.device))
    layout = _layout(samples)
    if each is not None and not layout.time:
        tags = labels.tag_candidates(columns_of(messages, _ENOUGH), by_name=not around.time, in_list=True)
        tagged, left = Trial(messages, holders).tagged(layout, times, tags)
        if not left.conflicts:
            layout = replace(tagged, time=around.time and _in_envelope(around.time))
    if around.device and not layout.device:
        layout.device = _in_envelope(around.device)
    used = set(layout.used)
    values = [value for message in messages for keys, value in leaves(message) if keys not in used]
    quoted = any(isinstance(value, str) and DECIMAL.fullmatch(value) for value in values)
    return Guess(
        **vars(layout),
        packed=packed,
        quoted_numbers=quoted and not any(type(value) in (int, float) for value in values),
        is_bare=any(not isinstance(message, dict | list) for message in messages),
    )


def guess_each(documents: Sequence[Any]) -> str | None:
    """The JSON Pointer of the array whose elements are the real messages, if these documents have one."""
    places = find_rows(documents)
    if places.get(()) is RowsKind.OBJECTS:
        return ""
    if RowsKind.OBJECTS not in places.values():
        return None
    layout = _layout(_messages(unpack(documents)[0]))
    if len(layout.rows) != 1 or layout.name or layout.tags:
        return None
    [rows] = layout.rows
    if places.get(rows.keys) is not RowsKind.OBJECTS or (rows.prefixed and not rows.layout.time):
        return None
    if not all(isinstance(at(document, rows.keys), list) for document in documents):
        return None
    # Splitting drops what is around the array, so that must be little, and no reading.
    around = [_without(document, rows.keys) for document in documents]
    for keys, value in leaves(around):
        is_number = type(value) in (int, float, bool) and keys[1:] not in layout.used and keys[-1] is not EACH
        if is_number and (labels.is_quantity(keys[-1]) or (layout.device and not _COUNTS.fullmatch(words(keys[-1])))):
            return None
    is_bulk = size([at(document, rows.keys) for document in documents]) >= _BULK * size(documents)
    return pointer_to(rows.keys) if is_bulk and not unpack(around)[1] else None


def _messages(messages: Sequence[Any]) -> _Samples:
    return _Samples(messages, [0] * len(messages))


def _without(value: Any, keys: Keys) -> Any:
    if not keys or not isinstance(value, dict):
        return None
    return value | {keys[0]: _without(value.get(keys[0]), keys[1:])}


def _in_envelope(field: GuessedField) -> GuessedField:
    return replace(field, in_envelope=True, time_of_day=field.time_of_day and _in_envelope(field.time_of_day))


def _is_firm(device: GuessedField | None) -> bool:
    return device is not None and device.certainty is not Certainty.UNSURE


def _layout(samples: _Samples) -> Layout:
    places = find_rows(samples.objects)
    # The fields of named rows would pass for the object's own.
    named: list[Rows] = []

    def is_outside(keys: Keys) -> bool:
        return not any(keys[: len(cover)] == cover for rows in named for cover in rows.covers)

    for keys, kind in places.items():  # Outer ones come first.
        if kind is RowsKind.NAMED and is_outside(keys):
            named += _find_rows(samples, {keys: kind}, None)

    columns = {k: column for k, column in columns_of(samples.objects, samples.least_share).items() if is_outside(k)}
    times, passed_over = time_candidates(columns, samples.least_share)
    value = labels.guess_value(samples.objects)
    value = value if value and is_outside(value) else None
    layout = Layout(name=labels.guess_name(samples.objects, columns, value), value=value, passed_over=passed_over)
    taken = {*layout.used, *(time.field.keys for time in times)}
    columns = {keys: column for keys, column in columns.items() if keys not in taken}
    _choose_device(layout, samples, columns, times)
    others = {keys: kind for keys, kind in places.items() if kind is not RowsKind.NAMED and is_outside(keys)}
    layout.rows = [*named, *_find_rows(samples, others, layout.device)]
    if len(layout.rows) == 1:
        layout.rows[0].prefixed = _needs_prefix(layout, samples)

    trial = Trial(samples.objects, samples.holders)
    if layout.rows_have("time"):
        layout = _check_rows(layout, samples, columns, trial)
    return _choose_time(layout, samples, columns, trial, times)


def _choose_device(layout: Layout, samples: _Samples, columns: Columns, times: Sequence[TimeCandidate]) -> None:
    moments = present(times[0].moments) if times else []
    devices, passed_over = labels.device_candidates(columns, samples.key, in_list=samples.in_list, times=moments)
    # A bare `id` or `name` in a minor list, or under a known device, is that of a part.
    needs_clear_name = samples.has_device or not samples.is_bulk
    layout.device = next((field for field, score in devices if score >= labels.CLEAR_DEVICE), None)
    if devices and not needs_clear_name:
        layout.device = devices[0][0]
    if not layout.device:
        layout.passed_over += passed_over
    for each in passed_over if not samples.depth else ():
        values = present(columns[each.keys])
        if labels.is_index(values) and 1 < len(set(values)) < len(values):
            layout.tags.append(GuessedField(each.keys, values[0], Certainty.LIKELY, "it looks like a channel"))


def _find_rows(samples: _Samples, places: Mapping[Keys, RowsKind], device: GuessedField | None) -> Iterator[Rows]:
    lists = sum(kind is RowsKind.OBJECTS for kind in places.values())
    for keys, kind in places.items() if samples.depth < _MOST_LOOPS else ():
        key = str(keys[-1]) if keys else ""
        if device and _RECEIVERS.fullmatch(words(key)):
            continue  # These say who heard the device, and when.
        parts = [at(each, keys) for each in samples.objects]
        found = list(islice(((n, row) for n, part in enumerate(parts) for row in rows_in(part, kind)), _MOST_ROWS))
        inner = _Samples(
            [row for _, row in found],
            range(len(found)) if kind is RowsKind.NAMED else [holder for holder, _ in found],
            key,
            samples.depth + 1,
            in_list=True,
            is_bulk=kind is RowsKind.OBJECTS and lists == 1 and size(parts) >= _BULK * size(samples.objects),
            has_device=samples.has_device or _is_firm(device),
        )
        if layout := _object_rows(inner) if kind is RowsKind.OBJECTS else _timed_rows(inner, kind):
            yield Rows(keys, kind, layout, covered(keys, kind, parts))


def _needs_prefix(layout: Layout, samples: _Samples) -> bool:
    """An object's only rows need none, unless their names say nothing or are also those of values around them."""
    [rows] = layout.rows
    if layout.name and layout.value:
        return True
    if rows.kind in (RowsKind.ARRAYS, RowsKind.KEYED):
        return not layout.name
    around = {keys for each in samples.objects for keys, _ in leaves(each)} - {*layout.used, *rows.covers}
    inside = [row for each in samples.objects for row in rows_in(at(each, rows.keys), rows.kind)]
    if rows.layout.name:
        names = {(at(row, rows.layout.name.keys),) for row in inside if type(at(row, rows.layout.name.keys)) is str}
    else:
        names = {keys for row in inside for keys, _ in leaves(row)} - set(rows.layout.used)
    may_share_device = not rows.layout.device or layout.device or samples.depth
    return rows.kind is RowsKind.NAMED or bool(may_share_device and names & around)


def _object_rows(samples: _Samples) -> Layout | None:
    """None if the elements have nothing of their own, or if that does not keep them apart."""
    layout = _layout(samples)
    if layout.time:
        # One date on one element of a minor list, such as a user's last change, does not make it a reading.
        is_reading = samples.is_bulk or layout.time.certainty is not Certainty.UNSURE
        return layout if is_reading else None
    if not (layout.device or layout.name or layout.rows):
        return None
    if layout.device and samples.has_device and not samples.is_bulk:
        return None  # More likely the device once more, or its neighbours.
    tags = labels.tag_candidates(columns_of(samples.objects, samples.least_share), by_name=False, in_list=True)
    layout, left = Trial(samples.objects, samples.holders).tagged(layout, [0] * len(samples.objects), tags)
    return None if left.conflicts else layout


def _timed_rows(samples: _Samples, kind: RowsKind) -> Layout | None:
    """For rows that have nothing but a time to keep them apart."""
    columns = columns_of(samples.objects, 1)
    if kind is RowsKind.ARRAYS:  # Their places have no names, so each of the first two is tried as `time`.
        found = [(place, time_candidates({("time",): columns[place]}, 1)[0]) for place in columns if place[0] < 2]
        times = [replace(time, field=replace(time.field, keys=place)) for place, some in found for time in some]
        times = times if len(samples.objects) > 1 else []
    else:
        times = time_candidates({("time",): columns[("time",)]} if kind is RowsKind.KEYED else columns, 1)[0]
    trial = Trial(samples.objects, samples.holders)
    for time in times:
        layout = Layout(time=time.field, value=labels.guess_value(samples.objects) if kind is RowsKind.NAMED else None)
        if kind is RowsKind.ARRAYS:
            layout.time = replace(time.field, certainty=Certainty.LIKELY, reason="each row has a plausible time there")
            if all(len(row) == 2 for row in samples.objects):
                layout.value = (1 - time.field.keys[0],)
        is_plain = len(time.field.keys) == 1 and not time.field.time_of_day
        if is_plain and not trial.collisions(layout, time.moments).conflicts:
            return layout
    return None


def _check_rows(layout: Layout, samples: _Samples, columns: Columns, trial: Trial) -> Layout:
    """Rows were tried within each holder. Those of different holders must not collide either."""
    apart = range(len(samples.objects))
    tags = labels.tag_candidates(columns, by_name=not samples.in_list, in_list=samples.in_list)
    tagged, left = trial.tagged(layout, apart, tags)
    if left.conflicts <= _RARE * len(apart):
        return tagged if trial.collisions(layout, apart).conflicts else layout
    reason = "different readings would share a series and time"
    for rows in layout.rows:
        if rows.layout.time:
            layout.passed_over.append(PassedOver((*rows.keys, EACH, *rows.layout.time.keys), "time", reason))
    return replace(layout, rows=[rows for rows in layout.rows if not rows.layout.has("time")])


def _choose_time(
    layout: Layout, samples: _Samples, columns: Columns, trial: Trial, times: Sequence[TimeCandidate]
) -> Layout:
    """The best time that keeps the readings apart, by itself or with tags. Tags whose names say so are tried first."""
    results = []
    for by_name in True, False:
        tags = labels.tag_candidates(columns, by_name=by_name, in_list=samples.in_list) if times else []
        for time in times:
            tagged, left = trial.tagged(replace(layout, time=time.field), time.moments, tags)
            if not left.conflicts:
                layout.passed_over += _colliding(times[: times.index(time)])
                return tagged
            results.append((left.conflicts, time))
    for conflicts, time in results:
        if conflicts <= _RARE * len(samples.objects):
            reason = f"{conflicts:,} of {len(samples.objects):,} samples share it with a different reading"
            return replace(layout, time=replace(time.field, certainty=Certainty.UNSURE, reason=reason))
    layout.passed_over += _colliding(times)
    return layout


def _colliding(times: Sequence[TimeCandidate]) -> list[PassedOver]:
    return [PassedOver(time.field.keys, "time", "different readings would share it") for time in times]
