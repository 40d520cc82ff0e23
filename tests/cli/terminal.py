"""Running `quiesce` in this process, and what came of it."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from quiesce_plugins.cli import main


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        """The output of a command that succeeded."""
        assert self.status == 0, self.stderr
        return self.stdout

    @property
    def lines(self):
        return self.text.splitlines()

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def error(self):
        """The one line of a command that failed."""
        assert self.status in (1, 2), self
        assert self.stdout == ""
        [line] = self.stderr.splitlines()
        assert line.startswith("quiesce: ")
        return line


def run(*arguments):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        status = main([str(each) for each in arguments])
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def cursor(rt):
    """Moves with every commit to the space."""
    return rt.host.backend.load(()).cursor
