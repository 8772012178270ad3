"""Drafts a parser from what was guessed about the messages."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import reduce

from pointsmith.authoring.guesses import EACH, FromTopic, Guess, GuessedField, Keys, Layout, Rows, RowsKind, pointer_to
from pointsmith.authoring.guesses.times import UNITS
from pointsmith.authoring.notes import QUOTED_NOTE, literal, notes_on, packed_note, path_of
from pointsmith.scripting.walk.naming import point_name

_DEFAULTS = {"device": "Entity", "time": "Time", "tags": "Tags"}
_EXAMPLES = {"device": 'input.Json["device"]', "time": 'input.Json.GetDate("time")'}
_COMMENT_WIDTH = 100


def draft_parser(guess: Guess) -> str:
    """A script that makes a point of every value in a message. Its comments say what was guessed."""
    return _Script(guess).text


def draft_text_parser(from_topic: FromTopic, note: str) -> str:
    """A script that makes a point of a message's text."""
    lines = ["from pointsmith.script import app, input", "", *_split_topic(from_topic)]
    lines += [*_comment(from_topic.note), f"app.Entity = {from_topic.device}"] if from_topic.device else []
    lines += [f"app.Tags = {_tags(from_topic)}"] if from_topic.tags else []
    name = _joined(from_topic.prefix or [literal("status")])
    return "\n".join([*lines, *_comment(note), f"app.WritePoint({name}, input.Text.strip())", ""])


class _Script:
    def __init__(self, guess: Guess) -> None:
        self._lines: list[str] = []
        self._imports = {"app", "input"}
        self._tag_names: set[str] = set()
        self._depth = 0
        """How many loops the next line is in."""
        self._is_bare = guess.is_bare
        self._from_topic = guess.from_topic
        self._add(*_split_topic(guess.from_topic))
        root = self._unpack(guess.packed)
        if guess.quoted_numbers:
            self._comment([QUOTED_NOTE])
            self._add("app.NumericStrings = True", "")
        self._object(guess, root, (), guess.from_topic.prefix)
        head = f"from pointsmith.script import {', '.join(sorted(self._imports))}"
        self.text = "\n".join([head, "", *self._lines]).rstrip() + "\n"

    def _add(self, *lines: str) -> None:
        self._lines += [line and "    " * self._depth + line for line in lines]

    def _comment(self, notes: Iterable[str]) -> None:
        for note in notes:
            self._add(*_comment(note))

    def _unpack(self, places: Sequence[Keys]) -> str:
        """Returns the expression for the message."""
        root = "input.Json"
        for keys in places:
            self._imports.add("JToken")
            self._comment([packed_note(keys)])
            if keys:
                self._add(f"for text in {root}.SelectTokens({literal(_json_path(keys))}):")
                self._add("    if isinstance(text.ToObject(), str) and text.ToObject():")
                self._add("        text.Replace(JToken.Parse(text.ToObject()))", "")
            else:
                self._add(f"message = {root}.ToObject()")
                self._add("message = JToken.Parse(message) if isinstance(message, str) else input.Json", "")
                root = "message"
        return root

    def _object(self, layout: Layout, source: str, path: Keys, prefix: list[str]) -> None:
        """Writes the points of the token `source`. `prefix` has an expression for each part of their names."""
        self._defaults(layout, source, path)
        if layout.name:
            self._comment(notes_on("name", layout, path))
            variable = f"name{self._depth + 1 if prefix else ''}"
            self._add(f"{variable} = str({_value(layout.name, source)})")
            prefix = [*prefix, variable]
        excluded = [*layout.used, *(keys for rows in layout.rows for keys in rows.covers)]
        if layout.value and prefix and (layout.name or len(layout.value) == 1):
            self._add(f"app.WritePoint({_joined(prefix)}, {_optional(source, layout.value)})")
            excluded.append(layout.value)
        if () not in excluded:
            if not path:
                self._add("", "# Every value that is not under one of these JSON Pointers becomes a point.")
            self._add(f"app.ExcludePaths = [{', '.join(literal(pointer_to((*path, *keys))) for keys in excluded)}]")
            self._walk(source, prefix or (['"value"'] if self._is_bare and not path else []))
        self._loops(layout, source, path, prefix)

    def _defaults(self, layout: Layout, source: str, path: Keys) -> None:
        for role in "device", "time":
            self._comment(notes := notes_on(role, layout, path))
            if role == "device" and self._from_topic.device and not path:
                self._add(f"app.Entity = {self._from_topic.device}")
            elif field := getattr(layout, role):
                expression = self._time(field, source) if role == "time" else _value(field, source)
                self._add(f"app.{_DEFAULTS[role]} = {expression}")
            elif notes and not path:
                self._add(f"# app.{_DEFAULTS[role]} = {_EXAMPLES[role]}")
        if layout.tags:
            self._comment(notes_on("tags", layout, path))
            pairs = [f"{literal(self._tag_name(tag, path))}: {_optional(source, tag.keys)}" for tag in layout.tags]
            self._add(f"labels = {{{', '.join(pairs)}}}")
            own = "{key: label for key, label in labels.items() if isinstance(label, (str, int, float))}"
            self._add(f"app.Tags = {f'tags{self._depth} | ' if path else ''}{own}")
        if self._from_topic.tags and not path:
            self._add(f"app.Tags {'|=' if layout.tags else '='} {_tags(self._from_topic)}")

    def _tag_name(self, tag: GuessedField, path: Keys) -> str:
        """Its key, or its whole path if another tag has that key."""
        name = tag.keys[-1]
        if name in self._tag_names:
            name = _name(tuple(key for key in (*path, *tag.keys) if key is not EACH))
        self._tag_names.add(name)
        return str(name)

    def _walk(self, source: str, prefix: list[str]) -> None:
        arguments = [source] * (source != "input.Json") + [f"prefix={_joined(prefix)}"] * bool(prefix)
        self._add(f"app.ProcessJson({', '.join(arguments)})")

    def _loops(self, layout: Layout, source: str, path: Keys, prefix: list[str]) -> None:
        # What one row sets must not last into a row that does not set it.
        changed = [role for role in _DEFAULTS if layout.rows_have(role)]
        saved = [r for r in changed if r == "tags" or not all(getattr(rows.layout, r) for rows in layout.rows)]
        number = self._depth + 1
        if layout.rows:
            self._add("", *(f"{role}{number} = app.{_DEFAULTS[role]}" for role in saved))
        for rows in layout.rows:
            restored = [f"app.{_DEFAULTS[r]} = {r}{number}" for r in saved if not getattr(rows.layout, r)]
            own = [literal(_name(rows.keys))] if rows.prefixed and rows.keys else []
            self._loop(rows, source, path_of(rows, path), prefix + own, restored)
            self._add("")

    def _loop(self, rows: Rows, holder: str, path: Keys, prefix: list[str], restored: list[str]) -> None:
        part, time = _optional(holder, rows.keys), rows.layout.time
        row = "row" + (str(self._depth + 1) if self._depth else "")
        match rows.kind:
            case RowsKind.OBJECTS | RowsKind.ARRAYS:
                self._add(f"for {row} in {part}{' or []' * bool(rows.keys)}:")
            case RowsKind.KEYED:
                self._add("app.ExcludePaths = []", f"for stamp, {row} in ({part} or {{}}).items():")
            case RowsKind.NAMED:
                names = "members.keys()" if rows.covers == [rows.keys] else _list(keys[-1] for keys in rows.covers)
                self._add(f"members = {part} or {{}}", f"for key in filter(members.get, {names}):")
                self._add(f"    {row} = members[key]")
                prefix = [*prefix, "key"]
            case RowsKind.COLUMNS:
                assert time
                names = "columns" if rows.covers == [rows.keys] else _list(keys[-1] for keys in rows.covers)
                self._add(f"columns = {part} or {{}}", f"names = [name for name in {names} if columns.get(name)]")
                self._add(f"for index, stamp in enumerate(columns.get({literal(time.keys[0])}) or []):")
        self._depth += 1
        self._add(*restored)
        if rows.kind in (RowsKind.OBJECTS, RowsKind.NAMED):
            self._object(rows.layout, row, path, prefix)
        else:
            self._timed_row(rows, row, path, prefix)
        self._depth -= 1

    def _timed_row(self, rows: Rows, row: str, path: Keys, prefix: list[str]) -> None:
        time = rows.layout.time
        assert time
        key = literal(time.keys[0])
        self._comment(notes_on("time", rows.layout, path))
        self._add(f"app.Time = {self._read(time, f'{row}[{key}]' if rows.kind is RowsKind.ARRAYS else 'stamp')}")
        if rows.kind is RowsKind.COLUMNS:
            self._add(f"{row} = {{name: columns[name][index] for name in names if name != {key}}}")
            self._walk(row, prefix)
        elif rows.kind is RowsKind.KEYED:
            self._add(f"if {row} is not None:")
            self._add(f"    app.ProcessJson({row}, prefix={_joined(prefix or [literal('value')])})")
        elif rows.layout.value:
            self._add(f"app.WritePoint({_joined(prefix or [literal('value')])}, {row}[{rows.layout.value[0]}])")
        else:
            self._add(f"app.ExcludePaths = {_list([pointer_to((*path, *time.keys))])}")
            self._walk(row, prefix)

    def _time(self, field: GuessedField, source: str) -> str:
        if field.time_of_day:
            return self._read(field, f'{_value(field, source)} + " " + {_value(field.time_of_day, source)}')
        if _is_plain(field):
            return f"{_value(field, source, field.keys[:-1])}.GetDate({literal(field.keys[-1])})"
        return self._read(field, _value(field, source))

    def _read(self, field: GuessedField, expression: str) -> str:
        helper = "GetDate" if _is_plain(field) else "DateFromEpoch" if field.reader in UNITS else "ParseDate"
        self._imports.add(helper)
        options = [] if helper == "GetDate" else filter(None, [field.reader, field.zone])
        return f"{helper}({', '.join([expression, *map(literal, options)])})"


def _comment(note: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(note, _COMMENT_WIDTH, break_on_hyphens=False)]


def _split_topic(from_topic: FromTopic) -> list[str]:
    parts = from_topic.device, *from_topic.prefix, *from_topic.tags.values()
    return ['levels = input.Topic.split("/")'] if any(part.startswith("levels[") for part in parts) else []


def _tags(from_topic: FromTopic) -> str:
    return f"{{{', '.join(f'{literal(name)}: {level}' for name, level in from_topic.tags.items())}}}"


def _is_plain(time: GuessedField) -> bool:
    """Whether GetDate reads it."""
    return time.reader == "iso" or (time.reader in ("s", "ms") and not isinstance(time.example, str))


def _value(field: GuessedField, source: str, keys: Keys | None = None) -> str:
    steps = "".join(f"[{literal(key)}]" for key in (field.keys if keys is None else keys))
    return ("input.Envelope" if field.in_envelope else source) + steps


def _optional(source: str, keys: Keys) -> str:
    """An expression that is None where the value is missing."""
    if len(keys) > 1:
        return f"{source}.At({literal(pointer_to(keys))}, None)"
    return f"{source}.get({literal(keys[0])})" if keys else source


def _name(keys: Keys) -> str:
    return reduce(point_name, keys, "")


def _joined(parts: list[str]) -> str:
    return ' + "." + '.join(parts)


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def _json_path(keys: Keys) -> str:
    quoted = ("*" if key is EACH else "'" + key.replace("\\", "\\\\").replace("'", "\\'") + "'" for key in keys)
    return "$" + "".join(f"[{step}]" for step in quoted)
