"""The webhook source. All the requests that wait go to the inbox in one write, and are then answered."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pointsmith import Batch, JobContext, JobError, Progress, Run, Source
from pointsmith.kit.publishing import server_address
from pointsmith_plugins.webhook.bodies import Bodies, joined
from pointsmith_plugins.webhook.idempotency import SeenKeys, fingerprint
from pointsmith_plugins.webhook.requests import ACCEPTED, Answer, Refused, Request
from pointsmith_plugins.webhook.settings import WebhookSettings

if TYPE_CHECKING:
    from pointsmith_plugins.webhook.endpoint import Endpoint
    from pointsmith_plugins.webhook.server import Server

_WAIT_SECONDS, _NOTICE_SECONDS = 0.25, 60.0
_GROUP_BYTES, _GROUP_MESSAGES = 2**20, 5_000
_FULL = Answer(503, "the job's journal, or its disk, is full. Send it again later")
_DRY = Answer(503, "this is a dry run, which stores nothing")


@dataclass
class _Group:
    """The requests of one write."""

    requests: list[Request] = field(default_factory=list)
    keys: dict[str, None] = field(default_factory=dict)
    batches: list[Batch] = field(default_factory=list)


class WebhookSource(Source[WebhookSettings]):
    listens = True
    uses_inbox = True
    commits_itself = True
    default_history = 7 * 86_400
    _endpoint: "Endpoint | None" = None
    _seen: SeenKeys

    def __init__(self, settings: WebhookSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        job.inputs.add((server_address("http", settings.host, settings.port), settings.path))
        self._bodies = Bodies(settings, job.limits)
        self._told_at: dict[Answer, float] = {}
        self._certificate_times = self._read_certificate_times()
        if settings.tls:
            settings.tls.context()

    def cannot_read_again(self, run: Run) -> str:
        return "a webhook's senders keep no message that it has accepted"

    def read(self, run: Run) -> Iterator[Batch | None]:
        from pointsmith_plugins.webhook.endpoint import Endpoint
        from pointsmith_plugins.webhook.server import attach

        self._seen = SeenKeys(run.positions, self.settings.idempotency_keys)
        endpoint = Endpoint(self.settings, self.job)
        server, self._endpoint = attach(endpoint), endpoint
        run.connected()
        run.notice(f"Listening to {self.settings.url}.")
        while True:
            endpoint.wait(_WAIT_SECONDS)
            group = self._gather(run, endpoint)
            if group.batches:
                yield from joined(group.batches)
                yield Batch(payloads=[], origin=self.settings.path, receipt=group)
                run.commit()
            if run.dry or not group.batches:
                endpoint.answer(group.requests, _DRY if run.dry else ACCEPTED)
            self._report_refusals(run, endpoint)
            self._renew_certificate(run, server)
            yield None

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        for group in _groups(done):
            self._seen.add(group.keys)

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        if self._endpoint and not run.dry:
            for group in _groups(done):
                self._endpoint.answer(group.requests, ACCEPTED)

    def keep_alive(self, run: Run) -> None:
        if self._endpoint:
            self._endpoint.answer(list(self._endpoint.take()), _FULL)
            self._report_refusals(run, self._endpoint)

    def check(self) -> str:
        from pointsmith_plugins.webhook.server import PortInUse, bind, is_our_server

        try:
            bind(self.settings).close()
        except PortInUse:
            if not is_our_server(self.settings):
                raise
            return f"Pointsmith is listening on {self.settings.address} already"
        return f"it can listen at {self.settings.url}"

    def close(self) -> None:
        if endpoint := self._endpoint:
            from pointsmith_plugins.webhook.server import detach

            self._endpoint = None
            detach(endpoint)

    def _gather(self, run: Run, endpoint: "Endpoint") -> _Group:
        group, size, count = _Group(), 0, 0
        for request in endpoint.take():
            key = fingerprint(request.topic, request.idempotency_key) if request.idempotency_key else None
            if key and (key in self._seen or key in group.keys):
                run.skip("repeated requests")
                group.requests.append(request)  # The first may be in this very write, so the answer waits for it.
                continue
            try:
                batches = self._bodies.batches(request, run)
            except Refused as refused:
                endpoint.answer([request], refused.answer)
                break  # It may have taken long.
            group.requests.append(request)
            group.batches += batches
            if not batches:
                run.skip("empty requests")
            elif key:
                group.keys[key] = None
            for batch in batches:
                size, count = size + sum(map(len, batch.payloads)), count + len(batch)
            if size >= _GROUP_BYTES or count >= _GROUP_MESSAGES:
                break
        return group

    def _report_refusals(self, run: Run, endpoint: "Endpoint") -> None:
        """Each is counted. A cause is told once a minute, so that a sender cannot flood the log."""
        for answer, count in endpoint.refusals().items():
            run.skip(f"requests refused with {answer.status}", count)
            if time.monotonic() >= self._told_at.get(answer, float("-inf")) + _NOTICE_SECONDS:
                self._told_at[answer] = time.monotonic()
                run.notice(f"A request was refused with {answer.status}: {answer.reason}.")

    def _renew_certificate(self, run: Run, server: "Server") -> None:
        if self.settings.tls and (times := self._read_certificate_times()) != self._certificate_times:
            self._certificate_times = times
            try:
                server.connections.tls = self.settings.tls.context()
            except JobError as error:
                run.notice(f"{error} The certificate that was read before stays in use.")
            else:
                run.notice(f"Read the new certificate in {self.settings.tls.cert_file}.")

    def _read_certificate_times(self) -> list[int]:
        tls = self.settings.tls
        try:
            return [path.stat().st_ctime_ns for path in (tls.cert_file, tls.key_file) if path] if tls else []
        except OSError:
            return []


def _groups(done: Sequence[Progress]) -> list[_Group]:
    return [each.batch.receipt for each in done if each.batch.receipt]
