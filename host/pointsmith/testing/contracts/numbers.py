"""Every message and record in these tests carries a number, so that what is lost or repeated can be named."""

from collections import Counter
from collections.abc import Iterable


def expect(found: Iterable[float], wanted: Iterable[int], *, repeats: bool, rule: str) -> None:
    """`repeats` is whether a number may be there more often than it is wanted."""
    __tracebackhide__ = True
    have, want = Counter(map(int, found)), Counter(wanted)
    faults = {
        "lost": sorted(want - have),
        "repeated": [] if repeats else sorted((have - want).keys() & want.keys()),
        "unexpected": sorted(have.keys() - want.keys()),
    }
    if any(faults.values()):
        raise AssertionError(", ".join(f"{fault} {each}" for fault, each in faults.items() if each) + f". {rule}")
