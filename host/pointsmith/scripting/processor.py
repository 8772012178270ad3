"""The `script` processor. It is compiled in the host, and runs in the workers."""

from collections.abc import Mapping
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from pointsmith.api.message import Message
from pointsmith.api.processor import Processor
from pointsmith.api.settings import JobContext, JobPath, Settings
from pointsmith.base.errors import PointsmithError
from pointsmith.base.numerals import plain
from pointsmith.records.output import Output
from pointsmith.scripting.lookups import Lookup, read_lookup
from pointsmith.scripting.program import Program
from pointsmith.scripting.sandbox.rules import EDITOR_MODULE, STANDARD_MODULES

if TYPE_CHECKING:
    from pointsmith.scripting.sandbox.namespace import Module
    from pointsmith.scripting.tracking.variables import Variables


class ScriptSettings(Settings):
    script: JobPath = Field(Path("parser.py"), validate_default=True, description="The script to run for each message.")
    init: JobPath | None = Field(None, description="A script to run first, once in each worker.")
    params: dict[str, Any] = Field({}, description="Values for `app.Params`, added to the job's.")
    lookups: dict[str, Lookup] = Field({}, description="Tables for `app.Lookup`, added to the job's.")


class ScriptProcessor(Processor[ScriptSettings]):
    def __init__(self, settings: ScriptSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._program = self._compile(coverage=False)
        self._tables = {name: read_lookup(name, lookup) for name, lookup in settings.lookups.items()}
        self.variables: Variables | None = None
        self._modules: dict[str, Module] = {}
        self.files = [Path(script.file) for script in self._program.scripts]
        self.files += [lookup.path for lookup in settings.lookups.values()]
        self.reads_points = "ReadPoint" in self._program.attributes
        self.stateful, self.uses_timers = self._program.stateful, self._program.uses_timers
        if "Publish" in self._program.attributes:
            from pointsmith.scripting.topics import published_topics

            self.topics = [topic for script in self._program.scripts for topic in published_topics(script.lines)]

    def note_lines(self) -> list[Path]:
        """Makes the scripts note the lines that they run, for coverage, and gives their files."""
        self._program = self._compile(coverage=True)
        return [Path(script.file) for script in self._program.scripts]

    def _compile(self, coverage: bool) -> Program:
        from pointsmith.scripting.sandbox.compiler import compile_program  # Workers have no use for the compiler.

        return compile_program(self.settings.script, self.settings.init, self.job.folder, coverage)

    def load(self) -> None:
        # Only a worker needs these, and they would slow the start of every command.
        from pointsmith.scripting.sandbox.namespace import standard_module

        import_module("pointsmith.scripting.runtime")
        import_module("pointsmith.scripting.tracking.variables")
        for name in self._program.imports - self._program.helpers.keys() - {EDITOR_MODULE}:
            self._modules[name] = standard_module(name) if name in STANDARD_MODULES else self._plugin_module(name)
        if not self._program.attributes.isdisjoint({"SelectToken", "SelectTokens"}):
            import_module("jsonpath")  # For filters. Or a message would pay for it, out of its own time.

    def start(self, output: Output) -> None:
        from pointsmith.scripting.runtime import Runtime
        from pointsmith.scripting.tracking.variables import Variables

        params = plain({**self.job.params, **self.settings.params})
        self._runtime = Runtime(self._program, self.job, params, self._tables, self._modules, output)
        if self.stateful:
            sources = [script.lines for script in self._program.scripts]
            version = sha256(ascii((sources, params, self._tables)).encode()).hexdigest()
            self.variables = Variables(self._program, self._runtime.namespaces, version)
        # Saves a call for each message.
        self.process = self._runtime.run_with_decimals if "decimal" in self._modules else self._runtime.run  # type: ignore[method-assign]

    def process(self, message: Message, output: Output) -> None:
        self._runtime.run(message, output)

    def fire(self, name: str, data: Any, time: int, output: Output) -> None:
        self._runtime.fire(name, data, time)

    def _plugin_module(self, name: str) -> "Module":
        from pointsmith.registry.loading import resolve
        from pointsmith.scripting.sandbox.namespace import plugin_module

        try:
            names = resolve(self._program.plugin_modules[name])
        except Exception as error:
            raise PointsmithError(f"The plugin's script helper {name!r} cannot be loaded: {error}") from error
        if not isinstance(names, Mapping):
            raise PointsmithError(f"The plugin's script helper {name!r} must be a mapping of names to functions.")
        return plugin_module(names)
