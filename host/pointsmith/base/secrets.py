"""Keeps secrets out of logs, errors and rejects."""

import re
import threading
from urllib.parse import quote

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"secret|token|credential|cookie|session|signature|assertion|pwd|jwt|hmac|oidc|jaas|connection.?string"
    r"|auth(?!or)|authori[sz]|(?<!by)(?<!com)pass(?!age|ed|enger|ive|through)|sig$|(^|[-_.])sign$"
    r"|(api|access|private).?key|key.?(pem|data|\d+)?$",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(
    r"(partition|routing|message|record|idempotency|sort).?key$"
    r"|[-_.](type|method|mode|mechanisms?|timeout|ms|expiry|user|username)$",
    re.IGNORECASE,
)
_SECRET_IN_URL = {"code", "appid"}
"""Keys of Azure Functions and OpenWeather. As a message's header, each is ordinary data."""
_SHORTEST = 4  # Hiding a shorter text would garble every message, and give the secret away by doing so.
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/\s]+(?=@)")
_PARAMETER = re.compile(r"([?&])([\w.-]+)=[^&\s'\"]+")
_known: frozenset[str] = frozenset()
_adding = threading.Lock()


def is_secret_name(name: str, *, in_url: bool = False) -> bool:
    """Whether the name of a header, setting or variable, or of a parameter `in_url`, suggests a credential."""
    if in_url and name.lower() in _SECRET_IN_URL:
        return True
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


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
        text = _PARAMETER.sub(lambda m: f"{m[1]}{m[2]}={HIDDEN}" if is_secret_name(m[2], in_url=True) else m[0], text)
    return text
