"""The parts of a parsed placeholder. Each gives its value in a scope, or raises ValueError."""

import csv
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.base.times import TimeWriter, to_micros
from pointsmith.kit.placeholders.calendar import CalendarExpression, shift
from pointsmith.kit.placeholders.field_names import FieldPath, spell_name, value_at
from pointsmith.kit.placeholders.functions import FUNCTIONS, to_number
from pointsmith.kit.placeholders.scope import Missing, Scope
from pointsmith.records.values import as_text

MOST_DATE_STEPS = 10_000
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Node(ABC):
    @abstractmethod
    def value(self, scope: Scope) -> Any: ...

    def text(self, scope: Scope) -> str:
        value = self.value(scope)
        if isinstance(value, dict | list):
            raise ValueError(f"{shorten(repr(value))} is not a single value. Pick a part of it, as with [0]")
        return as_text(value, "a placeholder's value")


@dataclass
class Literal(Node):
    constant: str | int | float

    def value(self, scope: Scope) -> str | int | float:
        return self.constant


@dataclass
class FieldValue(Node):
    path: FieldPath

    def value(self, scope: Scope) -> Any:
        if (value := value_at(scope.record, self.path)) is None:
            name = spell_name(self.path)
            others = [key for key in scope.record if key != name] if isinstance(scope.record, dict) else []
            raise Missing(f"the field {name} is missing or null.{did_you_mean(name, others[:200])}")
        return value


class Item(Node):
    def value(self, scope: Scope) -> str:
        if scope.item is None:
            raise Missing("there is no current item. Give the source an item list, or `try` --param item=TEXT")
        return scope.item


@dataclass
class Origin(Node):
    part: str

    def value(self, scope: Scope) -> str:
        url = urlsplit(scope.origin) if "://" in scope.origin else None
        if self.part == "HOST":
            if not (url and url.hostname):
                raise Missing(f"the message came from {scope.origin!r}, which names no host")
            return url.hostname
        path = url.path if url else os.path.abspath(scope.origin)
        return {"PATH": path, "FILE": os.path.basename(path), "DIRECTORY": os.path.dirname(path)}[self.part]


@dataclass
class Parent(Node):
    level: int

    def value(self, scope: Scope) -> str | int:
        path = scope.path
        index = len(path) - self.level - (bool(path) and isinstance(path[-1], int))
        return path[index] if index >= 0 else ""


@dataclass
class Time(Node):
    expression: CalendarExpression
    writer: TimeWriter

    def value(self, scope: Scope) -> str:
        return self.writer.write(self.expression.at(scope.now, scope.zone))


@dataclass(frozen=True)
class DateRange:
    start: CalendarExpression
    end: CalendarExpression
    count: int
    unit: str

    def dates(self, scope: Scope) -> list[datetime]:
        start, end = self.start.at(scope.now, scope.zone), to_micros(self.end.at(scope.now, scope.zone))
        dates: list[datetime] = []
        while to_micros(date := shift(start, self.count * len(dates), self.unit)) <= end:
            if len(dates) == MOST_DATE_STEPS:
                raise ValueError(f"DATE_ITEM gives over {MOST_DATE_STEPS:,} steps. Shorten its range")
            dates.append(date)
        if not dates:
            raise ValueError(f"DATE_ITEM starts at {start.isoformat()}, which is after its end")
        return dates


@dataclass
class DateItem(Node):
    writer: TimeWriter

    def value(self, scope: Scope) -> str:
        if scope.date is None:
            raise Missing("DATE_ITEM has no current step here. Use it in the path too")
        return self.writer.write(scope.date)


@dataclass
class Lookup(Node):
    name: str
    key: Node
    separator: str
    columns: tuple[int, int] | None
    _rows: Sequence[str] | None = None
    _index: dict[str, str] = field(default_factory=dict)

    def value(self, scope: Scope) -> str:
        if (rows := scope.lists.get(self.name)) is None:
            raise ValueError(f"there is no item list {self.name!r}.{did_you_mean(self.name, scope.lists)}")
        if rows is not self._rows:
            self._rows, self._index = rows, dict(reversed(self._pairs(rows)))
        if (key := self.key.text(scope)) not in self._index:
            raise Missing(f"the list {self.name!r} has no key {shorten(repr(key))}")
        return self._index[key]

    def _pairs(self, rows: Sequence[str]) -> list[tuple[str, str]]:
        if self.columns is None:
            split = (row.partition(self.separator) for row in rows)
            return [(key.strip(), value.strip()) for key, found, value in split if found]
        key, value = self.columns
        table = (_cells(row, self.separator) for row in rows)
        return [(cells[key - 1], cells[value - 1]) for cells in table if len(cells) >= max(key, value)]


@dataclass
class Call(Node):
    subject: Node
    function: str
    arguments: list[Node]

    def value(self, scope: Scope) -> object:
        return FUNCTIONS[self.function][1](self.subject.text(scope), *(each.text(scope) for each in self.arguments))


@dataclass
class Column(Node):
    subject: Node
    column: int | str

    def value(self, scope: Scope) -> str:
        row, index = self.subject.text(scope), self.column
        if isinstance(index, str):
            if index not in scope.item_columns:
                hint = did_you_mean(index, scope.item_columns) or " Name its columns in a first line: #a,b,c"
                raise Missing(f"the item list has no column {index!r}.{hint}")
            index = scope.item_columns.index(index)
        if index >= len(cells := _cells(row, scope.item_separator)):
            raise Missing(f"{shorten(repr(row))} has no column {self.column!r}. Columns count from 0")
        return cells[index]


@dataclass
class Index(Node):
    subject: Node
    index: int

    def value(self, scope: Scope) -> Any:
        parts = self.subject.value(scope)
        if not isinstance(parts, list) or self.index >= len(parts):
            raise Missing(f"{shorten(repr(parts))} has no part [{self.index}]")
        return parts[self.index]


@dataclass
class Default(Node):
    subject: Node
    fallback: Node

    def value(self, scope: Scope) -> Any:
        try:
            return self.subject.value(scope)
        except Missing:
            return self.fallback.value(scope)


@dataclass
class Arithmetic(Node):
    left: Node
    sign: str
    right: Node

    def value(self, scope: Scope) -> int | float:
        numbers = [to_number(side.text(scope)) for side in (self.left, self.right)]
        if self.sign != "/" and all(type(number) is int for number in numbers):
            return int(OPERATORS[self.sign](*numbers))  # Decimal would round it at 28 digits.
        # In decimal, so that 0.1 + 0.2 is 0.3.
        left, right = (Decimal(str(number)) for number in numbers)
        try:
            result: Decimal = OPERATORS[self.sign](left, right)
            return int(result) if result == result.to_integral_value() else float(result)
        except ArithmeticError:
            raise ValueError(f"{left} {self.sign} {right} has no value") from None


def _cells(row: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([row], delimiter=separator, skipinitialspace=True), [])]
