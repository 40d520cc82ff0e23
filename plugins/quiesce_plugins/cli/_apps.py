"""Importing an application, and finding its runtime."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from quiesce import ConfigError, QuiesceError, Runtime, plugin


def load_app(app: str, store: str | None = None, space: str | None = None) -> Runtime:
    """Import a file or `module[:name]`, and return its runtime, which the caller closes.

    `store` and `space` win over the application's configuration. What it prints while it is
    imported goes to standard error, so that it does not mix with a command's output.
    """
    with redirect_stdout(sys.stderr):
        return import_app(app, store, space)


def import_app(app: str, store: str | None, space: str | None) -> Runtime:
    if space is not None and not space.strip():
        raise ConfigError("--space is empty. Give a name, or leave the option out.")
    wanted = {"store": None if store is None else plugin.locate(store), "space": space}
    source, _, name = app.rpartition(":")
    if not source or not name.isidentifier():
        source, name = app, ""
    with configured(store=store, space=space):
        runtime = _find_runtime(_import(source), source, name)
    for setting, value in wanted.items():
        actual = runtime.host.settings[setting]
        if value is not None and actual != value:
            runtime.close()
            raise ConfigError(
                f"{source} opens the {setting} {actual} by an argument, which --{setting} cannot "
                "override. Leave the option out, or take the argument out of quiesce.open()."
            )
    return runtime


@contextmanager
def configured(**settings: str | None) -> Iterator[None]:
    """Give settings through the environment, which yields only to arguments."""
    given = {f"QUIESCE_{name.upper()}": value for name, value in settings.items() if value}
    before = {name: os.environ[name] for name in given if name in os.environ}
    os.environ.update(given)
    try:
        yield
    finally:
        for name in given:
            os.environ.pop(name, None)
        os.environ.update(before)


def _import(source: str) -> ModuleType:
    path = Path(source)
    is_module = not source.endswith(".py") and all(map(str.isidentifier, source.split(".")))
    if not is_module and not path.is_file():
        raise ConfigError(f"There is no file {source}. APP is a Python file, or module[:name].")
    directory = str(Path.cwd() if is_module else path.resolve().parent)
    if directory not in sys.path:
        sys.path.insert(0, directory)
    try:
        return importlib.import_module(source) if is_module else _import_file(path.resolve())
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise ConfigError(
                f"There is no module {source}. APP is a Python file, or module[:name]."
            ) from None
        kind = "" if isinstance(error, QuiesceError) else f"{type(error).__name__}: "
        place = _place(error, directory)
        raise ConfigError(f"{source} failed to load{place}: {kind}{error}") from error


def _import_file(path: Path) -> ModuleType:
    """Import it under its own name if that is free, so that its neighbours get the same module."""
    name = path.stem
    if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
        name = "__quiesce_app__"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None  # it was given a loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _place(error: BaseException, directory: str) -> str:
    """The last line of the application's own top-level code that an error passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.name == "<module>" and Path(frame.filename).is_relative_to(directory):
            return f" at {os.path.relpath(frame.filename, directory)}, line {frame.lineno}"
    return ""


def _find_runtime(module: ModuleType, source: str, name: str) -> Runtime:
    found = {key: value for key, value in vars(module).items() if isinstance(value, Runtime)}
    if not found:
        raise ConfigError(f"{source} holds no runtime. Open one on import: rt = quiesce.open()")
    names = ", ".join(found)
    if name and name not in found:
        raise ConfigError(f"{source} has no runtime named {name}. It has: {names}.")
    if not name and len(set(found.values())) > 1:
        raise ConfigError(f"{source} holds several runtimes: {names}. Choose with {source}:NAME.")
    runtime = found[name or next(iter(found))]
    if runtime.host.closed:
        raise ConfigError(f"{source} closes its runtime on import. Leave it open.")
    return runtime
