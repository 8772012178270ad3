"""Topic filters: what they have in common, and the copies that a broker sends when several take one message."""

import re
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations, permutations, zip_longest

_SHARE = re.compile(r"^\$share/[^/+#]+/(?=.)")
_LAST_IDENTIFIER = 2**28 - 1


def unshared(topic: str) -> str:
    """A shared subscription's filter, without its group."""
    return _SHARE.sub("", topic)


def overlap(first: str, second: str) -> str | None:
    """The filter for the topics that both take, if there are any."""
    one, other = unshared(first).split("/"), unshared(second).split("/")
    if one[0].startswith("$") != other[0].startswith("$"):  # No wildcard stands for $SYS.
        return None
    for depth, (left, right) in enumerate(zip_longest(one, other)):
        if "#" in (left, right):
            return "/".join(one[:depth] + (other if left == "#" else one)[depth:])
        if left is None or right is None or (left != right and "+" not in (left, right)):
            return None
        one[depth] = right if left == "+" else left
    return "/".join(one)


def widest(topics: Iterable[str]) -> list[str]:
    """Without the filters that another one covers, since a broker may send a copy for each filter that matches."""
    groups = {topic: topic.removesuffix(unshared(topic)) for topic in topics}
    covered = {a for a, b in permutations(groups, 2) if groups[a] == groups[b] and overlap(a, b) == unshared(a)}
    return [topic for topic in groups if topic not in covered]


class Subscriptions:
    """A message belongs to the oldest subscription that takes it, and one for a younger subscription is a copy.

    The oldest, since a broker may have queued messages from before the younger ones were made.
    """

    def __init__(self, filters: Iterable[str], before: Sequence[str] = ()) -> None:
        """`before` is the `filters` of the session's last connection."""
        wanted = widest(filters)
        self.filters = [each for each in before if each in wanted] + [each for each in wanted if each not in before]
        self.dropped = [each for each in before if each not in wanted]
        self._overlapping = [
            each
            for each in self.filters
            if any(each in pair and overlap(*pair) for pair in combinations(self.filters, 2))
        ]
        # A shared subscription's copy may go to another host, so no host can tell whether to drop its own.
        self.identifiers = {
            each: zlib.crc32(each.encode()) % _LAST_IDENTIFIER + 1
            if each in self._overlapping and each == unshared(each)
            else None
            for each in self.filters
        }
        self.taking = lru_cache(4096)(self._taking)

    def is_copy(self, topic: str, identifiers: Sequence[int]) -> bool:
        """`identifiers` are those that came with the message."""
        ours = [identifier for each in self.taking(topic) if (identifier := self.identifiers[each])]
        return bool(identifiers) and set(identifiers) <= set(ours[1:])

    def _taking(self, topic: str) -> list[str]:
        """Of the filters that overlap with another."""
        return [each for each in self._overlapping if overlap(each, topic)]
