"""When `serve` starts a job."""

from datetime import UTC, datetime

from pointsmith.jobs.job import JobDescription


def is_on(job: JobDescription | None) -> bool:
    if job is None:
        return False
    return job.settings.schedule.enabled if job.settings.schedule else job.listens


def timing(job: JobDescription) -> object:
    """Equal for two versions of a job that start at the same times."""
    return job.settings.schedule, job.settings.timezone, job.listens


def first_start(job: JobDescription, now: datetime) -> datetime | None:
    schedule = job.settings.schedule
    return next_after(job, now) if schedule and schedule.cron and not job.listens else now


def next_after(job: JobDescription, moment: datetime) -> datetime | None:
    schedule = job.settings.schedule
    return schedule.next_after(moment, job.settings.timezone, job.name) if schedule else None


def describe_plan(job: JobDescription) -> str:
    schedule = job.settings.schedule
    if not is_on(job):
        return (
            "Its schedule is not enabled, so it is not run." if schedule else "It has no `schedule`, so it is not run."
        )
    if job.listens or schedule is None:
        return "It runs as a listener."
    if schedule.every:
        return f"It runs every {schedule.every:g} s."
    due = next_after(job, datetime.now(UTC))
    return f"It runs at {schedule.cron}, next at {due.isoformat()}." if due else f"{schedule.cron} never comes again."
