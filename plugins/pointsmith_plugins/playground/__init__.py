"""`pointsmith playground`: a page on which to watch jobs, and to edit and try them."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_commands() -> dict[str, str]:
    return {"playground": "pointsmith_plugins.playground.command:playground"}
