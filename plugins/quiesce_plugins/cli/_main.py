"""Finding the command that was asked for, and reporting a mistake in one line."""

import os
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, Any, Final

import typer

from quiesce import ConfigError, QuiesceError
from quiesce_plugins.cli._options import NegativeNumbersCommand
from quiesce_plugins.cli._output import printable

COMMANDS: Final = "quiesce.commands"

BUILT_IN: Final = {
    "run": "_run:run",
    "get": "_documents:get",
    "set": "_documents:set_value",
    "watch": "_documents:watch",
    "ls": "_documents:ls",
    "load": "_load:load",
    "send": "_events:send",
    "events": "_events:events",
    "graph": "_graph:graph",
    "dump": "_dump:dump",
    "restore": "_restore:restore",
    "plugins": "_plugins:plugins",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `quiesce` with these arguments, or the process's, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        status = _application(arguments[0])(arguments, prog_name="quiesce", standalone_mode=False)
    except typer.TyperException as error:
        if message := error.format_message():  # there is none when help was shown instead
            _report(message)
        return error.exit_code
    except (QuiesceError, OSError) as error:
        if os.environ.get("QUIESCE_TRACEBACK"):
            raise
        _report(str(error))
        return 1
    except (typer.Abort, KeyboardInterrupt):
        return 130
    return status if isinstance(status, int) else 0


def _report(message: str) -> None:
    typer.echo("quiesce: " + printable(" ".join(message.splitlines())), err=True)


def _application(wanted: str) -> typer.Typer:
    """Load the one command that is wanted or, for help and suggestions, all of them."""
    points = {
        name: metadata.EntryPoint(name, f"quiesce_plugins.cli.{target}", COMMANDS)
        for name, target in BUILT_IN.items()
    }
    if wanted not in points:
        for point in metadata.entry_points(group=COMMANDS):
            points.setdefault(point.name, point)
    application = typer.Typer(callback=_root, add_completion=False, pretty_exceptions_enable=False)
    for point in [points[wanted]] if wanted in points else points.values():
        try:
            add_command(application, point)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            if point.name == wanted:
                raise ConfigError(f"The command {wanted!r} failed to load: {cause}") from error
            application.command(point.name, help="Failed to load: see `quiesce plugins`.")(_broken)
    return application


def add_command(application: typer.Typer, point: metadata.EntryPoint) -> None:
    """Raises, and adds nothing, if typer cannot make a command of what the entry point names."""
    command: Any = point.load()
    if isinstance(command, typer.Typer):
        typer.main.get_group(command)
        application.add_typer(command, name=point.name)
    else:
        trial = typer.Typer(add_completion=False)
        trial.command(point.name, cls=NegativeNumbersCommand)(command)
        typer.main.get_command(trial)
        application.registered_commands += trial.registered_commands


def _broken() -> None:
    raise ConfigError("This command failed to load. `quiesce plugins` says why.")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"quiesce {metadata.version('quiesce')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Signals that survive restarts and span processes. Options go after the command."""
