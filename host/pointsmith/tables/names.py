"""Turns any key into a name that a target accepts."""

import hashlib
import re
from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True)
class NameRules:
    """Which names a target accepts for its tables and columns."""

    forbidden: str = "\0"
    """The inside of a regular expression's character class."""
    longest: int = 255
    """In bytes."""
    ignores_case: bool = True
    reserved: tuple[str, ...] = ()

    def folded(self, name: str) -> str:
        return name.lower() if self.ignores_case else name

    def choose(self, key: str, taken: Container[str] = ()) -> str:
        """The key itself if that will do, and else what is usable of it with its hash. `taken` holds folded names."""
        name, clean, digest = key, re.sub(f"[{self.forbidden}]", "_", key), key
        while not self._allows(name) or self.folded(name) in taken:
            digest = hashlib.sha256(digest.encode()).hexdigest()
            name = f"{clean.encode()[: self.longest - 9].decode(errors='ignore')}_{digest[:8]}"
        return name

    def _allows(self, name: str) -> bool:
        usable = 0 < len(name.encode()) <= self.longest and self.folded(name) not in self.reserved
        return usable and not re.search(f"[{self.forbidden}]", name)


def quoted(name: str) -> str:
    """An SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
