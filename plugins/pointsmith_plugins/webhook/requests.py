"""What passes between the server and a job's source."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(slots=True, eq=False, kw_only=True)
class Request:
    """One that has signed in and has come whole. It holds no credentials."""

    path: str
    topic: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    content_encoding: str
    idempotency_key: str | None


class Answer(NamedTuple):
    status: int
    reason: str = ""
    """For the sender and the log. It quotes nothing from the request."""


class Refused(Exception):
    """Nothing of this request is stored."""

    def __init__(self, status: int, reason: str) -> None:
        self.answer = Answer(status, reason)


ACCEPTED = Answer(202)
NOT_RUNNING = Answer(503, "the job is not running. Send it again later")


def too_large(limit: int) -> Refused:
    return Refused(413, f"the body is, or unpacks to, more than limits.message_size ({limit:,} bytes)")
