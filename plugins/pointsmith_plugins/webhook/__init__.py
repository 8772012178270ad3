"""The webhook source: `type: webhook`.

server.py (a port) -> endpoint.py (a job's path) -> source.py -> bodies.py (messages) -> the inbox -> 202

The first two run on the port's event loop, and the others on the thread of the job's source.
"""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"webhook": "pointsmith_plugins.webhook.source:WebhookSource"}
