import os
import subprocess
import sys
from contextlib import ExitStack
from textwrap import dedent
from uuid import uuid4

import pytest
from tests.cli.terminal import run


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture
def rt(open_runtime):
    """On real time, as commands are."""
    return open_runtime(clock=None)


@pytest.fixture
def cli(rt, store):
    """Runs a command on the store that `rt` has open."""
    return lambda *arguments: run(*arguments, "--store", store)


@pytest.fixture
def write_app(tmp_path):
    """Writes an application with a module name of its own, and gives its file's name."""
    names = []

    def write_app(source, start="import quiesce\nrt = quiesce.open()\n"):
        names.append(f"app_{uuid4().hex}")
        (tmp_path / f"{names[-1]}.py").write_text(start + dedent(source), encoding="utf-8")
        return f"{names[-1]}.py"

    yield write_app
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def launch(process_store):
    """Starts a command as a process, which is killed at the end of the test."""
    with ExitStack() as processes:

        def launch(*arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", "quiesce_plugins.cli", *arguments, "--store", process_store],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=os.environ | {"QUIESCE_LEASE": "600"},
            )
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        yield launch
