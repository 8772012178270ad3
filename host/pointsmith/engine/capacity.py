"""What happens when the journal, or its disk, has no room."""

import time
from collections.abc import Callable

from pointsmith.base.errors import PointsmithError, Unavailable

INBOX_SHARE = 0.9
"""Of `journal.size`. The rest is left for the commits that empty the inbox."""

_PAUSE_SECONDS = 0.5


def full_message(size: int) -> str:
    return (
        f"The journal is full ({size / 2**20:,.4g} MiB), so the job takes no more messages. "
        "Mend what it is waiting for, which `pointsmith status` shows, or raise journal.size."
    )


def write_patiently(
    write: Callable[[], None], blocked: Callable[[str | None], None], waits: Callable[[], bool]
) -> None:
    """On a full disk, it tries again for as long as `waits` says."""
    while True:
        try:
            write()
        except Unavailable as error:
            if not waits():
                raise PointsmithError(f"{error} and run again: nothing is lost.") from error
            blocked(f"{error}. The job takes no more messages until then.")
            time.sleep(_PAUSE_SECONDS)
        else:
            blocked(None)
            return
