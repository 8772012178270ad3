"""Tunes glibc's allocator, for a process that is ours alone."""

import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SETTINGS = {
    # By default each thread gets a heap, and none can use what another has freed.
    _M_ARENA_MAX: 1,
    # A commit's buffers are used again by the next. To get their pages anew takes longer than to fill them.
    _M_MMAP_THRESHOLD: 2**23,
    _M_TRIM_THRESHOLD: 2**25,
}


def tune_heap() -> None:
    """Call it before any thread starts."""
    if sys.platform == "linux":
        import ctypes

        if set_option := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none.
            for option, value in _SETTINGS.items():
                set_option(option, value)
