"""How a call tells its caller of what happens on the way."""

from pointsmith.base.errors import PointsmithError
from pointsmith.engine import report


class Reporter(report.Reporter):
    """Hears of a call's progress. Override the events that you want, and pass it as `reporter`."""

    def started(self, name: str, listens: bool) -> None:
        """The job is loaded. `listens` says whether it runs until it is stopped."""

    def advice(self, text: str) -> None:
        """A line for the job's author, such as why a message gave no records."""


class RunFailed(PointsmithError):
    """A run started, and did not end well. Its `summary` counts what it had committed."""

    summary: report.Summary


def succeeded(summary: report.Summary) -> report.Summary:
    if summary.errors:
        error = RunFailed("\n".join(summary.errors))
        error.summary = summary
        raise error
    return summary
