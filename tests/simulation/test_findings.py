"""Faults that the simulation came upon, each cut down to the few calls that matter."""

import pytest

from quiesce import StoreError
from quiesce_backends.memory import MemoryBackend


class Scripted(MemoryBackend):
    """Calls `after_commit` once, as the next commit returns, and fails the methods in `broken`."""

    def __init__(self, url):
        super().__init__(url, "default")
        self.after_commit = None
        self.broken = set()

    def commit(self, commit):
        sequence = super().commit(commit)
        action, self.after_commit = self.after_commit, None
        if action is not None:
            action()
        return sequence

    def load(self, queries):
        self._check("load")
        return super().load(queries)

    def changes(self, after):
        self._check("changes")
        return super().changes(after)

    def _check(self, method):
        if method in self.broken:
            raise StoreError("The store cannot be reached.")


@pytest.fixture
def url(tmp_path):
    return f"memory://{tmp_path}?log_commits=4"


@pytest.mark.parametrize("trouble", ["the store goes away", "the log moves on"])
def test_no_effect_sees_a_commit_without_those_before_it(open_runtime, url, trouble):
    backend = Scripted(url)
    ours, theirs = open_runtime(backend), open_runtime(url)
    seen = []
    ours.effect(lambda: seen.append((ours.cell("first").get(0), ours.cell("second").get(0))))

    def interfere():
        if trouble == "the store goes away":
            backend.broken = {"changes", "load"}
        else:
            for number in range(10):
                theirs.cell("other").set(number)

    theirs.cell("first").set(1)
    backend.after_commit = interfere
    ours.cell("second").set(1)
    backend.broken = set()
    ours.idle()
    assert seen == [(0, 0), (1, 1)]


def test_nor_does_one_that_is_running_when_its_input_commits_a_side_write(open_runtime, url):
    backend = Scripted(url)
    ours, theirs = open_runtime(backend), open_runtime(url)
    first, second = ours.cell("first", default=0), ours.cell("second", default=0)
    assert first.get() == 0

    def overrun_the_log():
        for number in range(10):
            theirs.cell("other").set(number)

    @ours.computed(writes=[second])
    def writer():
        second.set(1)
        theirs.cell("first").set(1)
        backend.after_commit = overrun_the_log

    seen = []
    ours.effect(lambda: seen.append((second.get(), first.get())))
    assert seen == [(1, 1)]
