"""HTTP connections: their settings, sign-in, and errors worded for users. Importing this does not import httpx.

A sink makes plain requests:

    client = open_client(settings)             # `settings` is, or inherits, Connection
    with explained(url):
        check_status(client.post(url, content=body))

and turns an `HttpError` that is `transient` into `Unavailable`. A reader uses `session.Session`, which adds retries
and redirects.
"""

from pointsmith.toolkit.http.client import open_client
from pointsmith.toolkit.http.errors import HttpError, check_status, explained
from pointsmith.toolkit.http.settings import Auth, Connection, Headers, HttpUrl

__all__ = ["Auth", "Connection", "Headers", "HttpError", "HttpUrl", "check_status", "explained", "open_client"]
