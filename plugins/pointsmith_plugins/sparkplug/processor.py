"""The `sparkplug` processor: a point for each metric, with no script."""

from pointsmith import JobContext, Message, Output, Processor
from pointsmith_plugins.sparkplug.settings import SparkplugSettings
from pointsmith_plugins.sparkplug.values import leaves

_PROTOCOL = frozenset({"bdSeq", "Node Control/Rebirth", "Device Control/Rebirth"})
"""Metrics that are no readings."""


class SparkplugProcessor(Processor[SparkplugSettings]):
    def __init__(self, settings: SparkplugSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self.decode = {"type": "sparkplug", **settings.model_dump(exclude_unset=True)}

    def process(self, message: Message, output: Output) -> None:
        groups: dict[tuple[str, int, int], list[tuple[str, object]]] = {}
        for metric in message.data["metrics"]:
            if metric["transient"]:
                output.skip("transient Sparkplug metrics")
            elif metric["name"] not in _PROTOCOL:
                time = metric["timestamp"] * 1000 if metric["timestamp"] else message.time
                points = groups.setdefault((metric["entity"], time, metric["quality"]), [])
                points += leaves(metric["name"], metric["value"])
        for (entity, time, quality), points in groups.items():
            if points:
                names, values = zip(*points, strict=True)
                output.points(entity, time, names, values, quality=quality)
