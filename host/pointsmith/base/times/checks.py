"""The check of a time pattern: one set of rules for Java's letters and strftime's codes, reading and writing.

A pattern is checked as the Java letters of its fields, in order. `N` stands for a month's name, and `U` for strftime's
weeks of the calendar year.
"""

import re

JAVA = {"y": "yyyy", "Y": "YYYY", "M": "MM", "d": "dd", "H": "HH", "h": "hh", "m": "mm", "s": "ss", "S": "SSS"}
STRFTIME = {"y": "%Y", "Y": "%G", "M": "%m", "d": "%d", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f"}
JAVA |= {"D": "D", "a": "a", "w": "w"}
STRFTIME |= {"D": "%j", "a": "%p", "w": "%V"}

_SYNONYMS = str.maketrans("kKn", "HhS")
# Each is a search in the letters, and what is wrong if it finds something.
_SLIPS = {
    r"^(?!.*y)(?=.*Y)(?:(?=.*[MN])|(?=.*[dD])(?!.*w))": (
        "{Y} is the year of a numbered week, and goes only with {w}. For the calendar year write {y}"
    ),
    r"^(?!.*d)(?=.*D)(?=.*[MN])": "{D} is the day of the year. For the day of the month write {d}",
    r"^(?!.*[aH])(?=.*h)..": "{h} counts to 12, and needs {a} for AM or PM. For hours from 0 to 23 write {H}",
    r"[yd]m(?!s)|(?<![Hha])m[yd]": "{m} is the minute. For the month write {M}",
    r"[Hh]M(?![yd])|(?<![yd])Ms": "{M} is the month. For the minute write {m}",
    r"^(?!.*s).*mS": "{S} is a fraction of a second. For the second write {s}",
    r"^(?!.*S).*mss": "{s} is the second. For its fraction write {S}",
}
# A reader would make up the missing field, or drop one that it was given.
_GAPS = {
    r"^(?!.*[yw])(?=.*Y)": "{Y} is the year of a numbered week, and needs {w}. For the calendar year write {y}",
    r"^(?!.*[MNDwU])(?=.*y)(?=.*d)": "it has a year and a day, but no month ({M})",
    r"^(?!.*[dDwWU])(?=.*[MN])(?=.*[Hhm])": "it has a month and a time of day, but no day ({d})",
    r"^(?!.*[Hh])(?=.*[dD])(?=.*[ms])": "it has no hour ({H})",
    r"^(?!.*m)(?=.*[Hh])(?=.*s)": "it has an hour and a second, but no minute ({m})",
    r"^(?!.*[dDEue])(?=.*U)": "a week of the year is read only with a day of the week (%w or %a)",
}
_SAYS_UTC = re.compile(r"Z|[ (]*(?:UTC|GMT)\)?")


def check_letters(pattern: str, letters: str, spelling: dict[str, str], *, reading: bool) -> None:
    """Refuses the slips that would misread or miswrite times without a word."""
    letters = letters.translate(_SYNONYMS)
    for search, slip in (_SLIPS | _GAPS if reading else _SLIPS).items():
        if re.search(search, letters):
            raise ValueError(f"in the time pattern {pattern!r}: {slip.format_map(spelling)}")


def says_utc(letters: str, ending: str) -> bool:
    """Whether a pattern with no zone of its own ends in the literal text Z, UTC or GMT."""
    return not set(letters) & set("zVXx") and bool(_SAYS_UTC.fullmatch(ending.strip()))


def with_meridiem(hour: int, meridiem: str) -> int:
    """The hour from 0 to 23. AM or PM counts even beside a field that is meant for 24 hours."""
    afternoon = meridiem.upper() == "PM"
    if hour > 12 and not afternoon:
        raise ValueError(f"the hour {hour} is not AM")
    return hour % 12 + 12 * afternoon
