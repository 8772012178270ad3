"""When `serve` runs a job: a cron expression or an interval."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Self
from zlib import crc32

from pydantic import Field, GetJsonSchemaHandler, model_validator

from pointsmith.api.setting_types import Duration, TimeZone
from pointsmith.api.settings import Settings

_YEARS = range(1970, 2200)
_CYCLES = (range(60), range(60), range(24), range(1, 32), range(1, 13), range(7))
"""The values of each field, from the second to the weekday."""
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_NAMES = {
    cycle: dict(zip(names, cycle, strict=True)) for names, cycle in zip((_MONTHS, _DAYS), _CYCLES[4:], strict=True)
}
_FORMS = "Write 5 fields (*/5 * * * *), Quartz's 6 or 7 with seconds first (0 0/5 * * * ?), or an interval (30s)"


class Schedule(Settings):
    """When `serve` runs the job. Plain text stands for `cron` or `every`."""

    cron: str | None = Field(None, description="5-field cron, or Quartz's 6 or 7 fields, which start with seconds.")
    every: Duration | None = Field(None, description="The time between starts. The first run is at once.")
    timezone: TimeZone | None = Field(None, description="The zone of `cron`. Default: the job's.")
    enabled: bool = Field(True, description="False keeps `serve` from running the job.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if isinstance(value, str | int | float):
            return {"cron" if len(str(value).split()) > 2 else "every": value}
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cron is not None and self.every is not None:
            raise ValueError("give either `cron` or `every`, not both")
        if self.cron is None and self.every is None and self.enabled:
            raise ValueError("give `cron` or `every`")
        if self.every == 0:
            raise ValueError("the interval has to be longer than 0")
        if self.cron is not None:
            _Cron(self.cron, seed="")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [{"type": ["string", "number"]}, handler(core_schema)]}

    def next_after(self, moment: datetime, zone: tzinfo, seed: str) -> datetime | None:
        """The first start after `moment`, in UTC; None if there is no more. `zone` is the job's.

        `seed` picks what `R` stands for: a job's name keeps its runs evenly spaced, across restarts too.
        """
        if self.cron is None:
            return None if self.every is None else moment.astimezone(UTC) + timedelta(seconds=self.every)
        return _Cron(self.cron, seed).next_after(moment.astimezone(UTC), self.timezone or zone)


class _Cron:
    """Seconds and years around a 5-field expression, for which cronsim follows cron's rules at clock changes."""

    def __init__(self, text: str, seed: str) -> None:
        from cronsim import CronSim, CronSimError

        fields = text.upper().split()
        if len(fields) not in (5, 6, 7):
            raise ValueError(f"{text!r} has {len(fields)} fields. {_FORMS}")
        quartz = len(fields) > 5
        second, minute, hour, day, month, weekday, year = [*([] if quartz else ["0"]), *fields, "*"][:7]
        second, minute, hour = (
            str(crc32(f"{seed} {place}".encode()) % size) if field == "R" else field
            for place, (field, size) in enumerate(((second, 60), (minute, 60), (hour, 24)))
        )
        day, weekday = ("*" if field == "?" else field for field in (day, weekday))
        try:
            if quartz and "*" not in (day, weekday):
                raise CronSimError("Either day-of-month or day-of-week has to be ?")
            written = (second, minute, hour, day, month, _cron_weekdays(weekday) if quartz else weekday)
            second, *others = map(_plain_ranges, written, _CYCLES)
            self._minutes = " ".join(others)
            self._seconds = sorted(CronSim(f"{second} {self._minutes}", datetime.now(UTC)).seconds)
            self._years = _years(year)
        except (CronSimError, ValueError) as error:
            raise ValueError(f"{text!r} is not a schedule: {str(error).lower()}. {_FORMS}") from None

    def next_after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        from cronsim import CronSim

        for year in sorted(year for year in self._years if year >= moment.astimezone(zone).year):
            start = max(moment, datetime(year, 1, 1, tzinfo=zone).astimezone(UTC)) - timedelta(minutes=1)
            for minute in CronSim(self._minutes, start.astimezone(zone)):
                if minute.year not in self._years:
                    break
                for second in self._seconds:
                    if (due := minute.astimezone(UTC) + timedelta(seconds=second)) > moment:
                        return due
        return None


def _cron_weekdays(quartz: str) -> str:
    """Quartz counts Sunday as 1 and Saturday as 7, where cron counts them as 0 and 6."""

    def renumber(match: re.Match[str]) -> str:
        day = _DAYS.index(match[0]) if match[0] in _DAYS else int(match[0]) - 1
        if not 0 <= day <= 6:
            raise ValueError("with seconds, day-of-week runs from 1 (Sunday) to 7")
        return str(day)

    # A number after / or # is a count, not a day.
    days = re.sub(rf"(?<![/#\d])\d+|{'|'.join(_DAYS)}", renumber, "7" if quartz == "L" else quartz)
    return re.sub(r"(?<![-\d])(\d)/", r"\1-6/", days)


def _plain_ranges(field: str, cycle: range) -> str:
    """Rewrites what cronsim refuses: /15 for */15, and a range that wraps around, such as 22-2 or NOV-FEB."""

    def unwrap(term: str) -> str:
        if not (match := re.fullmatch(r"(\d+|[A-Z]{3})-(\d+|[A-Z]{3})(?:/0*([1-9]\d*))?", term)):
            return f"*{term}" if term.startswith("/") else term
        named = _NAMES.get(cycle, {})
        first, last = (int(end) if end.isdigit() else named.get(end, -1) for end in match.group(1, 2))
        if first not in cycle or last not in cycle or first <= last:
            return term
        return ",".join(map(str, [*range(first, cycle.stop), *range(cycle.start, last + 1)][:: int(match[3] or 1)]))

    return ",".join(map(unwrap, field.split(",")))


def _years(field: str) -> set[int]:
    years: set[int] = set()
    for term in re.sub(r"\*|(?<![^,])(?=/)", f"{_YEARS[0]}-{_YEARS[-1]}", field).split(","):
        match = re.fullmatch(r"(\d{4})(?:-(\d{4}))?(?:/([1-9]\d*))?", term)
        if not match or int(match[1]) not in _YEARS:
            raise ValueError("bad year")
        last = match[2] or (_YEARS[-1] if match[3] else match[1])
        years.update(range(int(match[1]), int(last) + 1, int(match[3] or 1)))
    return years
