"""`pointsmith playground`: a page on which to paste a message and see its records."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_commands() -> dict[str, str]:
    return {"playground": "pointsmith_plugins.playground.command:playground"}
