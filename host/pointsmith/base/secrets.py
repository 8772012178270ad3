"""Keeps secrets out of logs, errors and rejects."""

import re
import threading
from urllib.parse import quote

HIDDEN = "***"
SECRET_NAME = re.compile(
    r"pass|pwd|secret|token|credential|authorization|sig(nature)?$|(api|access|private).?key|^key$", re.I
)

_SHORTEST = 4  # Hiding a shorter text would garble every message, and give the secret away by doing so.
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/\s]+(?=@)")
_PARAMETER = re.compile(r"([?&])([\w.-]+)=[^&\s'\"]+")
_known: frozenset[str] = frozenset()
_adding = threading.Lock()


def keep_secret(secret: str) -> None:
    """From now on, `redact` hides this text."""
    global _known
    if len(secret) >= _SHORTEST:
        with _adding:
            _known |= {secret, quote(secret, safe="")}


def forget_secret(secret: str) -> None:
    """For a token that has long been replaced. A service would otherwise collect them without end."""
    global _known
    with _adding:
        _known -= {secret, quote(secret, safe="")}


def redact(text: str) -> str:
    """Hides known secrets, and the passwords and tokens of URLs."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    if "://" in text:
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}", text)
        text = _PARAMETER.sub(lambda m: f"{m[1]}{m[2]}={HIDDEN}" if SECRET_NAME.search(m[2]) else m[0], text)
    return text
