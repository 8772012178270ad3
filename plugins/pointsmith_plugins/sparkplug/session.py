"""Follows the sequence numbers of a node and its devices, to know whether a birth may have been missed."""

from dataclasses import dataclass, field

_ROUND = 256
MOST_OUT_OF_ORDER = 16


@dataclass
class Session:
    """A message's position is its `seq`, counted on where that goes round. It is saved as `vars(session)`."""

    last: int
    """The highest position."""
    bd_seq: int | None = None
    checksum: int = 0
    """Of the last message."""
    unread: int = 0
    """The messages since then that were damaged. Each may have had a number, and was no birth of another device."""
    lost: int = -1
    """The highest position whose message will not come."""
    missing: list[int] = field(default_factory=list)
    """The positions whose messages may still come."""
    missing_since: int = 0
    held: list[tuple[int, str, str]] = field(default_factory=list)
    """What came ahead of those, and was rejected: the position, the device and the payload in Base64."""
    devices: list[str] = field(default_factory=list)
    """Those that have a birth. The node itself is the empty name."""

    def is_repeat(self, seq: int, checksum: int) -> bool:
        return (seq, checksum) == (self.last % _ROUND, self.checksum)

    def place(self, seq: int, checksum: int, arrival: int, patience: int) -> tuple[int, bool]:
        """The message's position, and whether it shows a new gap."""
        if self.missing and arrival - self.missing_since > patience:
            self._give_up(self.missing[-1])
        for position in self.missing:
            if position % _ROUND == seq:
                self.missing.remove(position)
                return position, False
        skipped = range(self.last + 1, self.last + 1 + (seq - self.last - 1) % _ROUND)
        if is_gap := len(skipped) > self.unread:
            self.missing_since = self.missing_since if self.missing else arrival
            self.missing += skipped
            if len(self.missing) > MOST_OUT_OF_ORDER:
                self._give_up(skipped[-1])
        self.last, self.checksum, self.unread = skipped.stop, checksum, 0
        return self.last, is_gap

    def is_unbroken(self, birth: int, position: int) -> bool:
        """Whether every message between those two has come."""
        return self.lost < birth < position and not any(birth < each < position for each in self.missing)

    def _give_up(self, lost: int) -> None:
        self.lost, self.missing, self.held = lost, [], []
