"""Builds the command line from the plugins' commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import os
import sys
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from pointsmith import library
from pointsmith.base.errors import PointsmithError
from pointsmith.base.heap import tune_heap
from pointsmith.base.secrets import redact

# These run a worker at once, so its modules load while the host is still importing.
_NEED_A_WORKER = {"run", "try", "check", "test", "new"}
_INTERRUPTED = 130


class _Commands(TyperGroup):
    """Imports a command only when it is called or listed."""

    def list_commands(self, ctx: Any) -> list[str]:
        return library.registry_for(None).names("commands")

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in library.registry_for(cmd_name).names("commands"):
            names: dict[str, Any] = dict.fromkeys(self.list_commands(ctx))
            self.commands = names  # Typer suggests the nearest of these.
            return None
        holder = _typer()
        try:
            command = library.registry_for(cmd_name).get("commands", cmd_name)
            if isinstance(command, typer.Typer):
                holder.add_typer(command, name=cmd_name)
                return cast(TyperGroup, typer.main.get_command(holder)).commands[cmd_name]
            holder.command(cmd_name)(command)
            return typer.main.get_command(holder)
        except Exception as error:
            typer.echo(f"Warning: the command {cmd_name!r} cannot be used. {error}", err=True)
            return None

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # --debug works after the command's name too.
        return super().parse_args(ctx, sorted(args, key=lambda argument: argument != "--debug"))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.Abort, typer.TyperException):
            raise
        except BrokenPipeError:
            # The reader has left, as `head` does. Python must not fail again on flushing at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            raise typer.Exit(_INTERRUPTED) from None
        except Exception as error:
            _report(error, debug=ctx.params["debug"])
            raise typer.Exit(getattr(error, "exit_status", 1)) from None


def _report(error: Exception, debug: bool) -> None:
    if debug:
        import traceback

        typer.echo(redact("".join(traceback.format_exception(error))), err=True, nl=False)
    text = str(error)
    if not isinstance(error, PointsmithError | OSError):
        text = f"{type(error).__name__}: {error}\nThis is a fault in Pointsmith or a plugin. --debug shows where."
    typer.echo(f"Error: {redact(text)}", err=True)


def _typer(**options: Any) -> typer.Typer:
    # Typer's rich help takes longer to import than all the rest.
    return typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False, **options)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"pointsmith {version('pointsmith')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = _typer(cls=_Commands, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]})

    @app.callback()
    def pointsmith(
        ctx: typer.Context,
        debug: Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")] = False,
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Turns JSON messages into time-series points and table rows.

        Exit status: 0 done; 1 failed; 2 wrong usage, job file or script syntax; 3 done, with rejects.
        """
        for warning in library.registry_for(ctx.invoked_subcommand).warnings:
            typer.echo(f"Warning: {warning}", err=True)

    return app


def main() -> None:
    atexit.register(gc.freeze)  # At exit, the system frees everything at once.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own allocator holds on to more.
    tune_heap()
    if _NEED_A_WORKER.intersection(sys.argv[1:2]):
        library.preload_workers()
    # Records are UTF-8 whatever the locale. Scripts read them, so a stray byte must not end the command.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    build_app()(prog_name="pointsmith")
