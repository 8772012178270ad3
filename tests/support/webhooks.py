"""Sends webhooks on loopback, and runs the source with a list in place of the inbox."""

import json
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple

from pointsmith import JobContext, Limits, Progress
from pointsmith_plugins.webhook.settings import WebhookSettings
from pointsmith_plugins.webhook.source import WebhookSource
from tests.support.servers import free_port, wait_for


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict


def post(port, path="/", body=b"{}", headers=None, *, method="POST", tls=None):
    """A dict goes as JSON, and an iterator in chunks."""
    options = {"context": tls} if tls else {}
    with closing((HTTPSConnection if tls else HTTPConnection)("127.0.0.1", port, timeout=60, **options)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.read().decode(), dict(response.headers))


def accepted(*request):
    """Whether `post` got a 202, from a job that may be down."""
    with suppress(OSError, HTTPException):
        return post(*request).status == 202
    return False


def post_until_accepted(*request, stop):
    while not stop.is_set() and not accepted(*request):
        time.sleep(0.05)


class Hook:
    """It is the source's `Run` too."""

    def __init__(self, folder, *, name="hook", limits=None, decode="json", dry=False, **settings):
        settings = WebhookSettings.model_validate({"port": free_port()} | settings, context={"folder": folder})
        self.source = WebhookSource(settings, JobContext(name=name, folder=folder, limits=limits or Limits()))
        self.port, self.dry, self._decode = settings.port, dry, decode
        self.positions, self.skipped, self.notices = {}, Counter(), []
        self.writes, self._taken = [], []
        self.may_write, self.is_writing, self._stop = threading.Event(), threading.Event(), threading.Event()
        self.may_write.set()
        self._batches = self.source.read(self)
        next(self._batches)
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def post(self, *request, **options):
        return post(self.port, *request, **options)

    @property
    def batches(self):
        return [batch for write in self.writes for batch in write]

    @property
    def payloads(self):
        return [payload for batch in self.batches for payload in batch.payloads]

    def until_said(self, text):
        wait_for(lambda: any(text in notice for notice in self.notices), repr(text))

    def close(self):
        self._stop.set()
        self.may_write.set()
        self._thread.join()
        self.source.close()

    def _read(self):
        for batch in self._batches:
            if batch is not None:
                self._taken.append(batch)
            elif self._stop.is_set():
                return

    def commit(self):
        self.is_writing.set()
        self.may_write.wait()
        done, self._taken = [Progress(batch, 0, len(batch), 0, 0) for batch in self._taken], []
        self.source.advance(self, done)
        self.writes.append([each.batch for each in done if each.stop])
        self.source.acknowledge(self, done)

    def reads_json_from(self, topic):
        return self._decode == "json"

    def reads_bytes(self, topic):
        return self._decode == "bytes"

    def skip(self, reason, count=1):
        self.skipped[reason] += count

    def notice(self, text):
        self.notices.append(text)

    def connected(self):
        pass
