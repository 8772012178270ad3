import json
from collections.abc import Iterator, MutableMapping
from typing import Any


class Positions(MutableMapping[str, Any]):
    """A source's memory. It is kept as JSON text, so that a value reads the same before and after a restart."""

    def __init__(self, saved: dict[str, str]) -> None:
        self._texts = saved
        self.changes: dict[str, str | None] = {}
        """What is not committed yet."""

    def __getitem__(self, key: str) -> Any:
        return json.loads(self._texts[key])

    def __setitem__(self, key: str, value: Any) -> None:
        text = json.dumps(value, separators=(",", ":"))
        if self._texts.get(key) != text:
            self._texts[key] = self.changes[key] = text

    def __delitem__(self, key: str) -> None:
        del self._texts[key]
        self.changes[key] = None

    def __contains__(self, key: object) -> bool:
        return key in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._texts))

    def __len__(self) -> int:
        return len(self._texts)
