"""What each tab of the Data view reads from the store. It runs on a thread, and touches no part of the page."""

import json
import statistics
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, cast

from pointsmith.kit import clock, counted, to_micros
from pointsmith.library import Selection
from pointsmith.library.browsing import (
    Latest,
    Line,
    StoreReader,
    latest_points,
    point_index,
    point_value,
    read_lines,
    read_records,
    read_rows,
    record_choices,
    row_tables,
    time_span,
)
from pointsmith.library.editing import Quality
from pointsmith_plugins.playground.console import cells
from pointsmith_plugins.playground.console.cells import Cell, Row, cell
from pointsmith_plugins.playground.place import Place

if TYPE_CHECKING:
    import pyarrow as pa

TABS = {name.lower(): name for name in ("Chart", "Latest", "Points", "Text", "Events", "Properties", "Rows")}
RANGES = {"15m": 900, "1h": 3600, "6h": 6 * 3600, "24h": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
MOST_LINES, MOST_ROWS = 20, 100
_STEPS_IN_ALL, _MOST_STEPS = 6000, 1000
_SILENT = 5
"""A series is silent once it has missed this many of its usual intervals, while others have gone on."""
_MINUTE, _DAY = 60 * 10**6, 86_400 * 10**6

Records = Literal["points", "text", "events", "properties"]


@dataclass(frozen=True)
class Question:
    job: str
    """Its name."""
    place: Place


@dataclass
class Answer:
    place: Place
    """With the tab, name and table that were chosen for it, where the question left them open."""
    names: list[str]
    """Those that the tab offers."""
    numeric_names: list[str]
    entities: list[str]
    tags: list[tuple[str, str]]
    tables: list[str]
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    total: int | None = 0
    """None if there is a further page, and they were not counted."""
    series: list[Latest] = field(default_factory=list)
    """Those of the rows, on the tabs that list series."""
    chart: dict[str, Any] | None = None
    extent: str = ""
    strays: int = 0


def answer(reader: StoreReader, question: Question) -> Answer:
    job, place = question.job, question.place
    index, tables = point_index(reader, job), row_tables(reader, job)
    if place.tab not in TABS:
        place = replace(place, tab=_first_tab(reader, job, index.numeric_names, index.names, tables))
    found = Answer(place, index.names, index.numeric_names, index.entities, index.tags, tables)
    if place.tab in ("chart", ""):
        found.names = sorted(index.numeric_names)
        found.place = replace(place, name=place.name or next(iter(index.numeric_names), ""))
        _chart(reader, selection_of(job, found.place), found)
    elif place.tab == "latest":
        _latest(reader, selection_of(job, place), found)
    else:
        if place.tab in ("events", "properties"):
            found.entities, found.tags = record_choices(
                reader, "events" if place.tab == "events" else "properties", job
            )
        if place.tab == "rows":
            found.place = replace(place, table=place.table if place.table in tables else next(iter(tables), ""))
        skip = place.page * MOST_ROWS
        if (table := read_table(reader, Question(job, found.place), MOST_ROWS + 1, skip)) is not None:
            found.total = None if len(table) > MOST_ROWS else skip + len(table)
            found.columns, found.rows = _tabulated(table.slice(0, MOST_ROWS), place.tab)
    return found


def read_table(reader: StoreReader, question: Question, most: int, skip: int = 0) -> "pa.Table | None":
    """The records behind a tab. For the chart they are its points, and none is thinned away."""
    import pyarrow as pa

    job, place = question.job, question.place
    if place.tab == "rows":
        is_the_jobs = place.table in row_tables(reader, job)
        return read_rows(reader, job, place.table, search=place.search, most=most, skip=skip) if is_the_jobs else None
    if place.tab == "latest":
        series, _ = latest_points(reader, replace(selection_of(job, place), since=None, until=None), most=most)
        columns: dict[str, Any] = {
            name: [getattr(each, name) for each in series] for name in ("entity", "name", "tags")
        }
        columns["time"] = pa.array([each.time for each in series], pa.timestamp("us", "UTC"))
        columns["value"] = [None if isinstance(each.value, str | None) else float(each.value) for each in series]
        columns["digits"] = [_digits(each.value) for each in series]
        columns["text"] = [each.value if isinstance(each.value, str) else None for each in series]
        return pa.table(columns | {"quality": [each.quality for each in series]})
    kind = cast(Records, "points" if place.tab in ("chart", "") else place.tab)
    return read_records(reader, kind, selection_of(job, place), most=most, skip=skip)


def _digits(value: object) -> str | None:
    """As in `points`: an integer that `value` may have rounded."""
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else None


def selection_of(job: str, place: Place) -> Selection:
    since = clock() - RANGES[place.range] * 10**6 if place.range in RANGES else place.since
    return Selection(place.name or None, list(place.entities), job, dict(place.tags), since, place.until)


def _first_tab(reader: StoreReader, job: str, numeric: list[str], names: list[str], tables: list[str]) -> str:
    """The first that has something to show. None is settled on until one has."""
    for tab, has_some in ("chart", numeric), ("rows", tables), ("latest", names):
        if has_some:
            return tab
    kinds: tuple[Records, ...] = "events", "properties"
    return next((kind for kind in kinds if len(read_records(reader, kind, Selection(None, job=job), most=1))), "")


def _latest(reader: StoreReader, selection: Selection, found: Answer) -> None:
    always, skip = replace(selection, since=None, until=None), found.place.page * MOST_ROWS
    found.series, found.total = latest_points(reader, always, most=MOST_ROWS, skip=skip)
    found.columns = ["Entity", "Name", "Tags", "Value", "Quality", "Age", "Time, UTC", "Points"]
    for number, (each, age) in enumerate(zip(found.series, _ages(found.series), strict=True)):
        named = cell(each.entity, "strong"), cell(each.name), _pairs(each.tags)
        value = cells.value_cell(each.value), cells.quality_cell(each.quality)
        when = age, cell(cells.moment(each.time), "dim")
        found.rows.append((number, [*named, *value, *when, cells.count_cell(each.count)]))


def _chart(reader: StoreReader, selection: Selection, found: Answer) -> None:
    """Series are listed whatever the range, so that one which has fallen silent is still there to see."""
    always, skip = replace(selection, since=None, until=None), found.place.page * MOST_LINES
    if selection.name:
        found.series, found.total = latest_points(reader, always, most=MOST_LINES, skip=skip)
    if not (series := found.series):
        return
    since, until = _range(reader, selection, found)
    steps = min(_STEPS_IN_ALL // len(series), _MOST_STEPS)
    lines = read_lines(reader, replace(selection, since=since, until=until), series, steps=steps)
    found.chart = {"since": since / 1000, "until": until / 1000, "lines": tuple(map(_drawn, series, lines))}
    found.extent = f"{counted(sum(line.count for line in lines), 'point')} in {counted(len(lines), 'line')} · UTC"
    found.columns = ["Series", "Latest", "Quality", "Age", "Points"]
    for number, (each, line, age) in enumerate(zip(series, lines, _ages(series), strict=True)):
        value = cells.value_cell(each.value), cells.quality_cell(each.quality)
        found.rows.append(
            (number, [cell(each.label, f"line line-{number}"), *value, age, cells.count_cell(line.count)])
        )


def _range(reader: StoreReader, selection: Selection, found: Answer) -> tuple[int, int]:
    since, until = selection.since, selection.until
    first, last = min(each.first for each in found.series), max(each.time for each in found.series)
    if found.place.range in RANGES:
        until = max(clock(), _newest(found.series))  # A device's clock may be a little ahead.
    elif since is None and until is None and found.place.range != "all" and (span := time_span(reader, selection)):
        since, until, found.strays = span.since, span.until, span.strays
    since, until = first if since is None else since, last if until is None else until
    return (since, until) if since < until else (since - _MINUTE, since + _MINUTE)


def _drawn(series: Latest, line: Line) -> dict[str, Any]:
    """For chart.js, in milliseconds. A bad point's value means nothing, so it is not given a height."""
    doubtful = tuple(
        (time / 1000, value, cells.quality_name(quality), value is None or quality < Quality.Uncertain)
        for time, value, quality in line.doubtful
    )
    stretches = tuple(tuple((time / 1000, value) for time, value in stretch) for stretch in line.stretches)
    return {"label": series.label, "stretches": stretches, "doubtful": doubtful}


def _newest(series: list[Latest]) -> int:
    return max((each.time for each in series if each.time < clock() + _DAY), default=0)


def _ages(series: list[Latest]) -> list[Cell]:
    usual = [(each.time - each.first) / (each.count - 1) if each.count > 1 else None for each in series]
    common, newest = statistics.median([*filter(None, usual)] or [float("inf")]), _newest(series)
    ages = []
    for each, interval in zip(series, usual, strict=True):
        text, kinds, title = cells.age_cell(each.time)
        is_silent = newest - each.time > max(_SILENT * (interval or common), _MINUTE)
        ages.append((f"{text}, silent", "warn", title) if is_silent else (text, kinds, title))
    return ages


def _tabulated(table: "pa.Table", tab: str) -> tuple[list[str], list[Row]]:
    if tab == "rows":
        return table.column_names, cells.table_rows(table)
    shown = [name for name in table.column_names if tab != "points" or name not in ("digits", "text", "type")]
    rows: list[Row] = [
        (number, [_record_cell(name, record) for name in shown]) for number, record in enumerate(table.to_pylist())
    ]
    return ["Time, UTC" if name == "time" else name.capitalize() for name in shown], rows


def _record_cell(name: str, record: dict[str, Any]) -> Cell:
    value = record[name]
    if name == "time":
        return cell(cells.moment(to_micros(value), exact=True), "dim")
    if name == "value":
        return cells.value_cell(point_value(record["type"], value, record["digits"] or record["text"]))
    if name == "quality":
        return cells.quality_cell(value)
    return _pairs(value) if name in ("tags", "key", "values") else cell(value or "", "strong" * (name == "entity"))


def _pairs(json_object: str | None) -> Cell:
    """Numbers keep their spelling."""
    values = json.loads(json_object or "{}", parse_float=str, parse_int=str)
    texts = (f"{name}={each if isinstance(each, str) else json.dumps(each)}" for name, each in values.items())
    return cell(", ".join(texts), "code dim")
