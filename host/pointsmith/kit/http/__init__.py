"""HTTP connections: their settings, sign-in, and errors worded for users. Importing this does not import httpx.

A sink inherits `posting.PostingSink`. A reader uses `session.Session`, which adds retries and redirects.
"""

from pointsmith.kit.http.client import open_client
from pointsmith.kit.http.errors import HttpError, check_status, explained
from pointsmith.kit.http.settings import Auth, Connection, Headers, HttpUrl

__all__ = ["Auth", "Connection", "Headers", "HttpError", "HttpUrl", "check_status", "explained", "open_client"]
