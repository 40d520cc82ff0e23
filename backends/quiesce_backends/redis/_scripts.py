"""The Lua scripts, each of which Redis runs with nothing else in between."""

from hashlib import sha1
from importlib.resources import files
from typing import Final

from quiesce.backend import FORMAT


def _read(name: str) -> str:
    return (files("quiesce_backends.redis") / "lua" / f"{name}.lua").read_text(encoding="utf-8")


class Script:
    def __init__(self, name: str, flags: str = "") -> None:
        # With this first line, a full Redis refuses a script before it starts, never halfway.
        header = f"#!lua flags={flags}" if flags else "#!lua"
        self.source = f"{header}\nlocal FORMAT = {FORMAT}\n{_read('space')}{_read(name)}".encode()
        self.digest = sha1(self.source, usedforsecurity=False).hexdigest().encode()


COMMIT: Final = Script("commit")
COMMIT_DELETES: Final = Script("commit", "allow-oom")  # so that a full Redis can be emptied
LOAD: Final = Script("load", "no-writes")
LEASE: Final = Script("lease", "allow-oom")
SCAN: Final = Script("scan", "no-writes")
