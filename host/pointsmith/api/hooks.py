"""The hooks. Each returns a mapping from the name that users write to what it stands for.

A value may be an import path, "package.module:Name", which is imported only when something uses it. The hooks are
called once at start-up. A plugin whose hook raises is named in a warning, and adds nothing.
"""

from collections.abc import Mapping

import pluggy

API_VERSION = 1
"""A plugin module may set `POINTSMITH_API` to the version that it was written for."""

hookimpl = pluggy.HookimplMarker("pointsmith")
"""The decorator that marks a function as one of the hooks."""
_hookspec = pluggy.HookspecMarker("pointsmith")


@_hookspec
def pointsmith_sources() -> Mapping[str, object] | None:
    """`Source` classes, by the `type` of a job's `source`."""


@_hookspec
def pointsmith_decoders() -> Mapping[str, object] | None:
    """`Decoder` classes, or functions from a payload to JSON-like data, by the `decode` of a `process` block."""


@_hookspec
def pointsmith_processors() -> Mapping[str, object] | None:
    """`Processor` classes, by the `type` of a `process` block."""


@_hookspec
def pointsmith_transforms() -> Mapping[str, object] | None:
    """`Transform` classes, by the `type` of an entry in `transforms`."""


@_hookspec
def pointsmith_sinks() -> Mapping[str, object] | None:
    """`Sink` classes, by the `type` of an entry in `sinks`."""


@_hookspec
def pointsmith_script_helpers() -> Mapping[str, object] | None:
    """Modules for scripts to `import`: each a mapping of names to functions and constants."""


@_hookspec
def pointsmith_commands() -> Mapping[str, object] | None:
    """Typer command functions, or `typer.Typer` groups, by command name."""


@_hookspec
def pointsmith_importers() -> Mapping[str, object] | None:
    """`Importer` classes, which `pointsmith import` offers a file to."""


@_hookspec
def pointsmith_clusters() -> Mapping[str, object] | None:
    """`pointsmith.api.cluster.Cluster` classes, by name. `run --cluster` connects with the one named `dask`."""
