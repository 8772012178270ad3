"""A decoder with settings, state and fetching, and a stand-in for a schema registry."""

import json
import uuid
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import unquote
from urllib.request import urlopen

from pointsmith import Decoder, Reject, Settings, Several, Unavailable
from tests.support.http import Reply, web_server


class WordsSettings(Settings):
    url: str


class WordsDecoder(Decoder[WordsSettings]):
    """A payload is numbers, and a server has the word for each."""

    stateful = True
    host_settings = ("url",)

    def __init__(self, settings, job):
        super().__init__(settings, job)
        self.fetches_from = settings.url

    def fetch(self, key):
        try:
            with urlopen(f"{self.settings.url}/{int(key)}") as answer:
                return answer.read().decode()
        except OSError as error:
            raise (Reject if isinstance(error, HTTPError) and error.code == 404 else Unavailable)(str(error)) from None

    def decode(self, message, decoding):
        if not all(number.isdigit() for number in message.payload.split()):
            raise Reject("the message is not numbers")
        values = []
        for word in [decoding.fetched(number.decode()) for number in message.payload.split()]:
            decoding.state["count"] = decoding.state.get("count", 0) + 1
            values.append({"word": word, "number": decoding.state["count"], "address": self.settings.url})
        return Several(values)


@contextmanager
def schema_registry():
    """Answers as much of Confluent's REST API as its Python serializers and our decoders use. It has `client`."""
    from confluent_kafka.schema_registry import SchemaRegistryClient

    schemas, subjects = [], {}

    def answer(asked):
        parts = list(map(unquote, asked.path.strip("/").split("/")))
        if asked.method == "POST" and parts[0] == "subjects":
            body, versions = json.loads(asked.body), subjects.setdefault(parts[1], [])
            found = next((each for each in versions if each["schema"] == body["schema"]), None)
            if not found and parts[-1] == "versions":
                found = body | {"id": len(schemas) + 1, "guid": str(uuid.uuid4()), "subject": parts[1]}
                found["version"] = len(versions) + 1
                schemas.append(found)
                versions.append(found)
        elif parts[0] == "schemas":
            found = next((each for each in schemas if parts[2] in (str(each["id"]), each["guid"])), None)
        elif parts[0] == "subjects":
            found = next((each for each in subjects.get(parts[1], ()) if str(each["version"]) == parts[3]), None)
        elif parts[0] == "associations":
            return []
        else:
            return Reply({"error_code": 404, "message": "HTTP 404 Not Found"}, 404)
        if not found:
            return Reply({"error_code": 40403, "message": "Schema not found"}, 404)
        if (
            asked.method == "GET"
            and found.get("schemaType") == "PROTOBUF"
            and asked.query.get("format") != "serialized"
        ):
            return found | {"schema": 'syntax = "proto3";'}
        return found

    with web_server({"*": answer}) as server:
        server.client = SchemaRegistryClient({"url": server.url})
        yield server
