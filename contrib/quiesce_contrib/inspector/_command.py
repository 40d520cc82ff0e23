"""`quiesce inspect`."""

import logging
from functools import partial
from typing import Annotated

import typer

from quiesce_contrib.inspector._server import LOOPBACK, PORT, is_loopback, listen, serve_on
from quiesce_contrib.inspector._timings import timing_from_the_start
from quiesce_plugins.cli import SpaceOption, StoreOption, drive, load_app


def inspect(
    app: Annotated[
        str, typer.Argument(metavar="APP", help="A file or module[:name] that holds a runtime.")
    ],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = PORT,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name that the page answers to. May repeat."),
    ] = None,
    store: StoreOption = None,
    space: SpaceOption = None,
) -> None:
    """Run an application as `run` does, with a live, read-only web page of it."""
    say = partial(typer.echo, err=True)
    with listen(host, port) as listener:  # first, since importing an application runs its effects
        with timing_from_the_start():
            runtime = load_app(app, store, space)
        with runtime, serve_on(listener, runtime, [host, *(allow_host or [])]) as url:
            logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
            if not is_loopback(listener):
                say(f"The page has no password: whoever can reach {host} can read this data.")
            drive(
                runtime,
                ready=partial(say, f"Inspecting {app} at {url}"),
                closing=partial(
                    say, "Stopping after the current run. Interrupt again to abandon it."
                ),
            )
