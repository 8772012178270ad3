"""Fetches a schema, with all that it refers to. This runs in the host."""

import json
import re
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pydantic import Field, model_validator

from pointsmith.api.setting_types import Duration
from pointsmith.base.errors import Reject, Unavailable
from pointsmith.base.secrets import redact
from pointsmith.kit.http.errors import HttpError
from pointsmith.kit.http.settings import Connection, HttpUrl

_KEY = re.compile(r"ids/[0-9]{1,10}|guids/[0-9a-f-]{36}")
_MOST_REFERENCES, _LARGEST_ANSWER = 500, 2**24
_HIGHEST_ID = 2**31 - 1
"""A registry answers a higher one as it does a wrong URL."""
_NOT_FOUND = re.compile(r"\b4040[1-3]\b")
"""A registry's own codes. Any other 404 is from a wrong URL or a proxy, and says nothing of the message."""


class Registry(Connection):
    """A schema registry. Its URL alone will do."""

    url: HttpUrl = Field(description="The registry's address.")
    timeout: Duration = Field(default=10, gt=0, description="The longest that the server may stay silent.")

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


@dataclass(frozen=True)
class Registered:
    """A schema as a registry has it. A Protobuf one is a `FileDescriptorProto`, in Base64."""

    type: str
    """AVRO, PROTOBUF or JSON."""
    schema: str
    references: dict[str, str]
    """The schemas that it refers to at any depth, by name, each after those that it needs."""


def fetch_schema(registry: Registry, key: str) -> Registered:
    """Only the registry's own word that it has no such schema is a `Reject`. All else may be mended."""
    from pointsmith.kit.http.session import Request, Session

    if not _KEY.fullmatch(key):
        raise Reject("the message names no schema")
    named = f"schema with the {key.replace('s/', ' ')}"
    if key.startswith("ids/") and int(key.removeprefix("ids/")) > _HIGHEST_ID:
        raise Reject(f"the registry has no {named}")
    base, references, seen = registry.url.rstrip("/"), dict[str, str](), set[str]()

    def get(path: str, query: str) -> Any:
        download = session.download(Request(url=f"{base}/{path}{query}", home=base))
        download.refuse_html()
        with download.body:
            return json.load(download.body)

    def follow(answer: Any, query: str) -> str:
        for reference in answer.get("references") or ():
            if (name := reference["name"]) not in seen:
                seen.add(name)
                if len(seen) > _MOST_REFERENCES:
                    raise Reject(f"its schema refers to more than {_MOST_REFERENCES} others")
                path = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
                # A version that was deleted softly is still part of the schemas that refer to it.
                references[name] = follow(get(path, f"{query}{'&' if query else '?'}deleted=true"), query)
        return str(answer["schema"])

    try:
        with closing(Session(registry, retries=0, max_size=_LARGEST_ANSWER)) as session:
            answer, query = get(f"schemas/{key}", ""), ""
            if (kind := answer.get("schemaType") or "AVRO") == "PROTOBUF":
                query = "?format=serialized"  # Some registries refuse this for the other types.
                answer = get(f"schemas/{key}", query)
            return Registered(kind, follow(answer, query), references)
    except HttpError as error:
        if error.status == 404 and _NOT_FOUND.search(str(error).partition(" answered ")[2]):
            raise Reject(
                f"the registry lacks a part of the {named}" if seen else f"the registry has no {named}"
            ) from None
        if error.status == 404 and key.startswith("guids/") and not seen:
            # Many registries have no path for GUIDs. An answer about an id shows that the URL is right.
            with suppress(Reject):
                fetch_schema(registry, f"ids/{_HIGHEST_ID}")
            raise Reject(f"the registry has no {named}, and may know schemas only by their ids") from None
        raise Unavailable(str(error), retry_after=error.retry_after) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unavailable(f"{redact(base)} does not answer as a schema registry does. Check the URL.") from error
