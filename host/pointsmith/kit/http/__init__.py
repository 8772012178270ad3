"""HTTP connections: their settings, sign-in, and errors worded for users.

A sink inherits `PostingSink`. A source uses `Session`, which adds retries and redirects.
"""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.kit.batching import Failure
    from pointsmith.kit.http.errors import HttpError
    from pointsmith.kit.http.posting import PostingSink
    from pointsmith.kit.http.session import Download, Request, Session
    from pointsmith.kit.http.settings import Auth, Connection, HttpUrl, check_url
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "Auth",
    "Connection",
    "Download",
    "Failure",
    "HttpError",
    "HttpUrl",
    "PostingSink",
    "Request",
    "Session",
    "check_url",
]
