"""The `delta` sink."""

import re
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from pydantic import Field, field_validator

from pointsmith import JobContext, Refusal, Settings, Sink
from pointsmith.api.cluster import Cluster, Spreads
from pointsmith.kit.basics import keep_secret
from pointsmith.kit.extras import require
from pointsmith.kit.files.access import S3

if TYPE_CHECKING:
    from pointsmith import Records
    from pointsmith_plugins.delta.writer import Writer

_SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss", "file")


class DeltaSettings(Settings):
    path: str = Field(min_length=1, description="The folder or URL under which each table gets a folder.")
    s3: S3 = Field(default_factory=S3.model_construct, description="For s3:// paths.")
    storage_options: dict[str, str | bool] = Field({}, repr=False, description="Further options for deltalake.")
    on_duplicate: Literal["keep", "replace"] | None = Field(None, description="Overrides the job's `on_duplicate`.")

    @field_validator("path")
    @classmethod
    def _is_supported(cls, path: str) -> str:
        if "://" in path and path.partition("://")[0] not in _SCHEMES:
            raise ValueError(f"this has to be a local folder, or start with one of {', '.join(_SCHEMES)} and ://")
        return path

    @field_validator("storage_options")
    @classmethod
    def _hide_secrets(cls, options: dict[str, str | bool]) -> dict[str, str | bool]:
        for name, value in options.items():
            if isinstance(value, str) and re.search("key|secret|token|password", name, re.IGNORECASE):
                keep_secret(value)
        return options

    def options(self) -> dict[str, str]:
        s3 = self.s3
        options = {
            "aws_access_key_id": s3.access_key,
            "aws_secret_access_key": s3.secret_key and s3.secret_key.get_secret_value(),
            "aws_session_token": s3.session_token and s3.session_token.get_secret_value(),
            "aws_region": s3.region or (s3.endpoint and "us-east-1"),
            "aws_endpoint_url": s3.endpoint,
            "aws_allow_http": (s3.endpoint or "").startswith("http://") or None,
            "aws_skip_signature": s3.anonymous or None,
            **{name.lower(): value for name, value in self.storage_options.items()},
        }
        given = {name: value for name, value in options.items() if value is not None}
        return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}


class DeltaSink(Sink[DeltaSettings], Spreads):
    transactional = True
    stages_refresh = True
    _writer: "Writer"
    _cluster: Cluster | None = None

    def __init__(self, settings: DeltaSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        if not find_spec("deltalake"):
            require("deltalake", "delta")

    def spread(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def begin(self) -> None:
        from pointsmith_plugins.delta.folder import Folder
        from pointsmith_plugins.delta.writer import Writer

        run = self.run
        if wanted := self.settings.on_duplicate:
            run = replace(run, replace_duplicates=wanted == "replace")
        root = Folder.at(self.settings.path, self.job.folder, self.settings.options())
        self._writer = Writer(root, self.job, run, self._cluster)
        self._writer.begin(self.checkpoint)
        self.checkpoint = self._writer.note

    def write(self, records: "Records") -> Iterable[Refusal]:
        return self._writer.write(records)

    def flush(self) -> None:
        self._writer.flush()
        self.checkpoint = self._writer.note

    def count(self) -> dict[str, int]:
        return self._writer.count()

    def finish(self) -> None:
        self._writer.finish()
        self.checkpoint = self._writer.note

    def abort(self) -> None:
        if hasattr(self, "_writer"):
            self._writer.abort()
