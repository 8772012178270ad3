"""Tunes the C library's allocator, for a process that is ours alone."""

import sys

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Before any thread starts. By default glibc gives each a heap, and none can use what another has freed."""
    if sys.platform == "linux":
        import ctypes

        if tune := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none.
            tune(_M_ARENA_MAX, 1)
