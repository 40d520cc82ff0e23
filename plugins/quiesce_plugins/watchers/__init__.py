"""The built-in intent watchers."""

from quiesce_plugins.watchers._listener import ListenerWatcher
from quiesce_plugins.watchers._sink import SinkWatcher

__all__ = ["ListenerWatcher", "SinkWatcher"]
