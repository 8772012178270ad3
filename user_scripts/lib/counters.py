"""A helper module: any source's scripts can import what is in this folder."""


def increase(before: int, after: int, bits: int) -> int:
    """How far a counter has moved, allowing for it to have wrapped round once."""
    return (after - before) % (1 << bits)
