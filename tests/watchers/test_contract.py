"""The shipped contract, on both built-in watchers."""

from quiesce.testing import WatcherContract


class TestListener(WatcherContract):
    watcher = "listener"


class TestSink(WatcherContract):
    watcher = "sink"
    uses_scheduler = True
