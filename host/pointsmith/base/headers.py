"""A message's headers. Kafka and MQTT let a name repeat, and a dict does not."""

import re
from collections import Counter
from collections.abc import Sequence

_NUMBER = re.compile(r"\[\d+\]$")


def headers_by_name(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    """For `Batch.headers`. The last value of a name has that name, and earlier ones `name[0]`, `name[1]` and so on."""
    headers = dict(pairs)
    if len(headers) < len(pairs):
        left, numbers = Counter(name for name, _ in pairs), Counter[str]()
        for name, value in pairs:
            left[name] -= 1
            if left[name]:
                while (numbered := f"{name}[{numbers[name]}]") in headers:
                    numbers[name] += 1
                headers[numbered] = value
    return headers


def unnumbered(name: str) -> str:
    """The name that a header was sent under."""
    return _NUMBER.sub("", name)
