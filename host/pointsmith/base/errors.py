"""The errors that users see. Each says what happened, where, and what to do next."""

from collections.abc import Iterable


class PointsmithError(Exception):
    """Ends the command with its text and no traceback."""

    exit_status = 1


class JobError(PointsmithError):
    """Wrong usage, job file or script syntax, found before anything is read."""

    exit_status = 2


class Unavailable(PointsmithError):
    """A sink is down for now. The host waits, at least `retry_after` seconds, and writes the same records again."""

    def __init__(self, *args: object, retry_after: float = 0) -> None:
        super().__init__(*args)
        self.retry_after = retry_after


class Reject(Exception):
    """Raised by a decoder or processor: this message becomes a reject, and the rest go on.

    `pointer` is the JSON Pointer of the value at fault. `line` and `column`, from 1, are a place in the script
    named by `file`, or in the message if there is no `file`.
    """

    def __init__(
        self,
        reason: str,
        *,
        pointer: str | None = None,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.pointer = pointer
        self.file = file
        self.line = line
        self.column = column


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space; empty if none is near."""
    from difflib import get_close_matches

    by_lower = {candidate.lower(): candidate for candidate in known}
    near = get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[near[0]]!r}?" if near else ""


def shorten(text: str, width: int = 80) -> str:
    """Cuts a user's value to fit in a message."""
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 row", "2,000 rows"."""
    plurals = {"property": "properties"}
    return f"{number:,} {noun if number == 1 else plurals.get(noun, noun + 's')}"


def encodable(text: str) -> str:
    """Half a surrogate pair can be neither shown nor saved. JSON, Python and YAML all read its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
