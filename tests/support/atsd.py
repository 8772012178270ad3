"""A strict stand-in for ATSD's command API, written from the protocol. It shares no code with Pointsmith's own."""

import base64
import string
from array import array
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation

from tests.support.http import Reply, web_server

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ALLOWED = {
    "series": ({"e", "d", "ms", "s", "a"}, {"m", "x", "t"}),
    "property": ({"e", "d", "ms", "s", "t", "p"}, {"k", "v"}),
    "metric": ({"m", "p"}, set()),
    "message": ({"e", "d", "ms", "s", "m", "p"}, {"t"}),
}


@dataclass
class Command:
    verb: str
    singles: dict = field(default_factory=dict)
    pairs: dict = field(default_factory=dict)
    """By prefix, then by name. Numbers are Decimals."""
    time: datetime | None = None
    text: str = field(default="", compare=False)


def split_lines(body):
    """Cuts at each LF outside quotes."""
    start, quoted = 0, False
    for index, char in enumerate(body):
        quoted ^= char == '"'
        if char == "\n" and not quoted:
            yield body[start:index]
            start = index + 1
    if body[start:]:
        yield body[start:]


def parse(line):
    """Raises ValueError for anything that the protocol does not allow."""
    verb, _, rest = line.partition(" ")
    require(verb in ALLOWED and len(line.encode()) < 131_072)
    command, chars = Command(verb, text=line), list(reversed(rest.lstrip(" ")))
    while chars:
        prefix = ""
        while chars and chars[-1] != ":":
            prefix += chars.pop()
        require(chars and chars.pop())
        first = _token(chars)
        if chars and chars[-1] == "=":
            chars.pop()
            named = command.pairs.setdefault(prefix, {})
            require(prefix in ALLOWED[verb][1] and _is_name(first) and first not in named)
            named[first] = _number(_token(chars)) if prefix == "m" else _token(chars)
        else:
            require(prefix in ALLOWED[verb][0] and prefix not in command.singles)
            command.singles[prefix] = first
        require(not chars or chars[-1] == " ")
        while chars and chars[-1] == " ":
            chars.pop()
    command.time = _time(command.singles)
    singles, pairs = command.singles, command.pairs
    if verb == "metric":
        require(_is_name(singles.get("m", "")) and singles.get("p") in ("float", "double", "decimal"))
        return command
    require(_is_name(singles.get("e", "")) and sum(len(pairs.get(prefix, ())) for prefix in "tkv") <= 1024)
    require(verb != "series" or "m" in pairs or "x" in pairs)
    require(verb != "property" or (_is_name(singles.get("t", "")) and any(pairs.get("v", {}).values())))
    require(verb != "message" or singles.get("m") or "t" in pairs)
    return command


def require(condition):
    if not condition:
        raise ValueError("invalid command")


def _is_name(text):
    return text and not any(char.isspace() for char in text)


def _token(chars):
    text = ""
    if chars and chars[-1] == '"':
        chars.pop()
        while True:
            require(chars)
            char = chars.pop()
            if char == '"':
                if not chars or chars[-1] != '"':
                    return text
                chars.pop()
            text += char
    while chars and chars[-1] not in " =":
        text += chars.pop()
    require(text and not any(char == '"' or char < " " or char.isspace() for char in text))
    return text


def _number(text):
    require(text == "NaN" or set(text) <= set(string.digits + "+-.eE"))
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ValueError("not a number") from None


def _time(singles):
    given = [(prefix, singles.pop(prefix)) for prefix in ("d", "ms", "s") if prefix in singles]
    require(len(given) <= 1)
    for prefix, text in given:
        if prefix == "d":
            time = datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%f%z" if "." in text else "%Y-%m-%dT%H:%M:%S%z")
        else:
            time = EPOCH + timedelta(milliseconds=int(text) * (1000 if prefix == "s" else 1))
        require(EPOCH <= time <= EPOCH + timedelta(milliseconds=4294969199999))
        return time
    return None


class Atsd:
    def __init__(self, login):
        self.login = login
        self.url = ""
        self.asked = []
        self.accepted = []
        """Every command with data that was taken, repeats included."""
        self.types = {}
        """The data types that metrics were given. Any other metric is single precision."""
        self.series = {}
        """The stored numbers, by (entity, metric, time, tags). The last one wins."""
        self.fails = lambda command: False
        """Which valid commands the server fails all the same."""
        self.reply = None
        """If set, the answer to every request."""

    def _take(self, command):
        if command.verb == "metric":
            self.types[command.singles["m"].lower()] = command.singles["p"]
            return
        self.accepted.append(command)
        tags = frozenset(command.pairs.get("t", {}).items())
        for name, value in command.pairs.get("m", {}).items():
            if (kind := self.types.get(name.lower(), "float")) != "decimal":
                value = Decimal(array(kind[0], [value])[0])
            self.series[command.singles["e"].lower(), name.lower(), command.time, tags] = value

    def __call__(self, asked):
        self.asked.append(asked)
        if self.reply:
            return self.reply
        if self.login and asked.headers["Authorization"] != f"Basic {base64.b64encode(self.login.encode()).decode()}":
            return Reply({"error": "code 03"}, 401)
        if (asked.method, asked.path) == ("GET", "/api/v1/ping"):
            return Reply()
        if asked.method != "POST" or asked.headers.get_content_type() != "text/plain":
            return Reply({"error": "unsupported"}, 415)
        lines, success = list(split_lines(asked.body.decode())), 0
        for line in lines:
            try:
                command = parse(line)
                require(not self.fails(command))
            except ValueError:
                continue
            self._take(command)
            success += 1
        return {"fail": len(lines) - success, "success": success, "total": len(lines)}


@contextmanager
def atsd_server(login=None):
    """`login` is "user:password"."""
    atsd = Atsd(login)
    with web_server({"/api/v1/command": atsd, "/api/v1/ping": atsd}) as server:
        atsd.url = server.url
        yield atsd
