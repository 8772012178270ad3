"""Runs `pointsmith serve` in a process of its own, and reads its log and pages."""

import json
import signal

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import wait_for


class Served:
    def __init__(self, project, folder=".", **options):
        self._log = project.folder / ".serve.log"
        with self._log.open("w") as log:
            self.process = project.spawn("serve", folder, "--port", 0, "--workers", 1, stderr=log, **options)
        self.address = self.wait("started")["address"]

    def events(self, event=None, **fields):
        """Every line of the log has to be JSON."""
        entries = map(json.loads, self._log.read_text().split("\n")[:-1])
        wanted = fields | ({"event": event} if event else {})
        return [entry for entry in entries if all(entry.get(name) == value for name, value in wanted.items())]

    def wait(self, event, count=1, **fields):
        """Returns the `count`th such entry."""

        def found():
            assert self.process.poll() is None, self._log.read_text()
            return self.events(event, **fields)[count - 1 :]

        return wait_for(found, f"{event} {fields} in {self._log}")[0]

    def get(self, path):
        return httpx.get(self.address + path, trust_env=False, timeout=30)

    def metric(self, sample_name, **labels):
        samples = (
            each for family in text_string_to_metric_families(self.get("/metrics").text) for each in family.samples
        )
        return next((each.value for each in samples if (each.name, each.labels) == (sample_name, labels)), None)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)
