"""The jobs' Prometheus metrics. docs/how-to/monitoring.md lists them."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from pointsmith.service.reporting import Activity
from pointsmith.service.runner import Runner
from pointsmith.service.status import JobStatus

Value = Callable[[Activity, JobStatus], Any]
"""Gives a number, None for no sample, or numbers by the value of a second label."""

_COUNTERS: list[tuple[str, str, Value]] = [
    ("runs{result}", "Runs that ended.", lambda activity, _: activity.runs),
    ("records{kind}", "Records committed.", lambda activity, _: activity.records),
    ("messages", "Messages read and committed.", lambda activity, _: activity.messages),
    ("rejects", "Rejects committed.", lambda activity, _: activity.rejects),
    ("overruns", "Runs that lasted past the next start.", lambda activity, _: activity.overruns),
]
_GAUGES: list[tuple[str, str, Value]] = [
    ("last_run_duration_seconds", "How long the last run took.", lambda activity, _: activity.last_seconds),
    ("last_success_timestamp_seconds", "When it last worked.", lambda activity, _: activity.last_success),
    ("last_message_timestamp_seconds", "When a message last arrived.", lambda _, job: _seconds(job.last_message)),
    ("job_healthy", "1 if /health/JOB answers 200.", lambda _, job: job.healthy),
    ("job_running", "1 during a run.", lambda activity, _: activity.running_since is not None),
    ("job_paused", "1 while it is paused.", lambda _, job: job.paused),
    ("job_failing", "1 if the last run failed.", lambda _, job: "run" in job.problems),
    ("job_broken", "1 if its files do not load.", lambda _, job: "files" in job.problems),
    ("source_connected", "1 while a listener is connected.", lambda _, job: job.connected),
    ("source_lag_messages", "Messages that wait at the source.", lambda _, job: job.source_lag),
    ("inbox_messages", "Messages that wait in the inbox.", lambda _, job: job.inbox),
    ("journal_bytes", "What the journal holds.", lambda _, job: job.journal_bytes),
    ("sink_lag_records{sink}", "Records that wait for a sink.", lambda _, job: _by_sink(job, "behind")),
    ("sink_lag_seconds{sink}", "How long the oldest has waited.", lambda _, job: _by_sink(job, "behind_seconds")),
    ("sink_failing{sink}", "1 while it fails.", lambda _, job: {sink.name: bool(sink.error) for sink in job.sinks}),
]


class JobMetrics:
    def __init__(self, jobs: Callable[[], Mapping[str, Runner]]) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        jobs = [(runner.activity, runner.status()) for runner in self._jobs().values()]
        for kind, metrics in (CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES):
            for spelling, meaning, value_of in metrics:
                name, _, label = spelling.rstrip("}").partition("{")
                family = kind(f"pointsmith_{name}", meaning, labels=["name", label] if label else ["name"])
                for activity, status in jobs:
                    value = value_of(activity, status)
                    for key, number in value.items() if label else [(None, value)]:
                        if number is not None:
                            family.add_metric([status.name, key] if label else [status.name], float(number))
                yield family


def _by_sink(job: JobStatus, field: str) -> dict[str, float]:
    return {sink.name: getattr(sink, field) for sink in job.sinks}


def _seconds(time: str | None) -> float | None:
    return None if time is None else datetime.fromisoformat(time).timestamp()
