"""A matched object's time: from its field, else the default, else the message."""

from datetime import UTC
from zoneinfo import ZoneInfo

from pointsmith import JobError, Output
from pointsmith.kit import to_micros
from pointsmith.kit.placeholders import CalendarExpression, Scope
from pointsmith_plugins.json_job.mapping.references import RecordScope
from pointsmith_plugins.json_job.mapping.settings import Rules


class Timing:
    def __init__(self, rules: Rules, zone: ZoneInfo) -> None:
        self._field, self._default, self._reader = rules.time_field, rules.time_default, rules.time_format
        self._zone = UTC if self._reader.says_utc and not rules.time_zone else zone
        self._calendar = None
        if self._default and not self._default.uses:
            try:
                self._reader.read(self._default.render(Scope(now=0, zone=zone)), self._zone)
            except ValueError as misfit:
                try:
                    self._calendar = CalendarExpression.parse(self._default.text)
                except ValueError:
                    raise JobError(f"time_default is no calendar expression, such as now, and {misfit}.") from None

    def of(self, scope: RecordScope, arrival: int, output: Output) -> int:
        if self._field and (value := self._field.value(scope)) is not None:
            return self._reader.read(
                value, self._zone, None if self._reader.reads_counts else output.by_arrival(arrival)
            )
        if self._calendar:
            return to_micros(self._calendar.at(arrival, scope.zone))
        if self._default:
            return self._reader.read(self._default.render(scope), self._zone, output.by_arrival(arrival))
        if self._field:
            raise self._field.missing("time_field", scope, "time_default")
        return arrival
