"""The built-in intent watchers."""

from quiesce_plugins.watchers._listener import ListenerWatcher

__all__ = ["ListenerWatcher"]
