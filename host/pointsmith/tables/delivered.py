"""Notices a target that has lost records since it took them, as after a restore from an older backup."""

from collections.abc import Mapping

from pointsmith.base.errors import PointsmithError

COMMITS = ""
"""The mark under this name counts the commits whose records have no stream."""


def next_commit(saved: Mapping[str, int]) -> dict[str, int]:
    """The marks for such a commit."""
    return {COMMITS: saved.get(COMMITS, 0) + 1}


def check_marks(target: str, saved: Mapping[str, int], delivered: Mapping[str, int]) -> None:
    """`saved` are the target's marks now, and `delivered` those of the last commit that it confirmed."""
    if any(saved.get(stream, -1) < mark for stream, mark in delivered.items()):
        raise PointsmithError(
            f"{target} lacks records that it had taken: its marks are behind what this job delivered, as after a "
            "restore from an older backup. To load everything again, run the job with --full-refresh. "
            "To go on without those records, run it once with --accept-loss."
        )
