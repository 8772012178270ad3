"""A job on its way to being written."""

import re
from typing import Any

from pointsmith import Imported

_SECRET = re.compile(r"authorization|cookie|passw|secret|token|key|jaas|credential", re.IGNORECASE)


class Draft(Imported):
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


def given(**settings: Any) -> dict[str, Any]:
    """Leaves out what is unset."""
    return {name: value for name, value in settings.items() if value}
