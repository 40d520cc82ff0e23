"""`quiesce run`, and driving a runtime until a signal comes."""

import itertools
import logging
import signal
import threading
from collections.abc import Callable
from functools import partial

import typer

from quiesce import Runtime, UsageError
from quiesce_plugins.cli._apps import import_app
from quiesce_plugins.cli._options import AppArgument, SpaceOption, StoreOption
from quiesce_plugins.cli._stores import describe


def run(app: AppArgument, store: StoreOption = None, space: SpaceOption = None) -> None:
    """Drive an application and serve its events until interrupted."""
    with import_app(app, store, space) as runtime:
        # This does nothing if the application has set up logging itself.
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        say = partial(typer.echo, err=True)
        drive(
            runtime,
            ready=partial(say, f"Running {app} on {describe(runtime)}."),
            closing=partial(say, "Stopping after the current run. Interrupt again to abandon it."),
        )


def drive(
    runtime: Runtime, ready: Callable[[], object], closing: Callable[[], object] = tuple
) -> None:
    """Run a runtime on the main thread as `quiesce run` does, calling `ready` first.

    The first SIGINT or SIGTERM calls `closing`, and closes the runtime. A second one interrupts.
    """

    def close() -> None:
        try:
            closing()
        finally:
            runtime.close()

    # A handler interrupts this thread anywhere, even inside a commit, so it closes from another.
    closer = threading.Thread(target=close, name="quiesce-close", daemon=True)
    signals = itertools.count()

    def on_signal(*_: object) -> None:
        if next(signals):  # in one step, since this handler too may be interrupted
            raise KeyboardInterrupt
        closer.start()

    before = {each: signal.signal(each, on_signal) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        try:
            ready()
            if closer.ident is None:
                runtime.run()
        except UsageError:
            if not runtime.host.closed:
                raise
        if closer.ident is not None:
            closer.join()
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
