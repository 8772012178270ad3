"""A job on its way to being written."""

import re
from typing import Any

from pointsmith import Imported

_SECRET = re.compile(r"authorization|cookie|passw|secret|token|key|jaas|credential", re.IGNORECASE)
_SECRET_NAME = r"[\w.-]*(?:passw(?:or)?d|pwd|secret|token|api[_-]?key|access[_-]?key|signature|credentials?)"
_INLINE_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^\w+://[^/:@]*:(?P<name>)(?P<value>[^/?#]+)@",  # user:password@host
        rf"(?:^|[?&])(?P<name>{_SECRET_NAME})=(?P<value>[^&#]+)",  # A query or a form.
        rf'"(?P<name>{_SECRET_NAME})"\s*:\s*"(?P<value>(?:[^"\\]|\\.)+)"',  # JSON.
    )
]


class ImportedJob(Imported):
    def secret(self, what: str) -> str:
        """A reference to the environment. Its default lets the job pass `check` before the variable is set."""
        variable = re.sub(r"[^A-Z0-9]+", "_", f"{self.name}_{what}".upper()).lstrip("0123456789_")
        self.notes.append(f"The {what} is not copied. Set the environment variable {variable} to it.")
        return f"${{ENV.{variable}:-unset}}"

    def without_secrets(self, values: dict[str, str], what: str) -> dict[str, str]:
        return {
            name: self.secret(f"{name} {what}") if _SECRET.search(name) and "${" not in value else value
            for name, value in values.items()
        }

    def without_inline_secrets(self, text: str, where: str) -> str:
        """A URL or a payload, with a reference in place of each password, key or token."""

        def replace(match: re.Match[str]) -> str:
            if "${" in match["value"]:
                return match[0]
            reference = self.secret(f"{where} {match['name'] or 'password'}")
            return (
                match.string[match.start() : match.start("value")]
                + reference
                + match.string[match.end("value") : match.end()]
            )

        for pattern in _INLINE_SECRETS:
            text = pattern.sub(replace, text)
        return text


def given(**settings: Any) -> dict[str, Any]:
    """Leaves out what is unset."""
    return {name: value for name, value in settings.items() if value}
