"""Tasks: calls to the outside world, made at least once, outside every transaction."""

from quiesce_plugins.tasks._declare import task

__all__ = ["task"]
