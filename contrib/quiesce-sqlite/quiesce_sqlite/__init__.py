"""A quiesce store in one SQLite file: `sqlite:///abs/path`."""

from quiesce_sqlite._backend import SqliteBackend

__all__ = ["SqliteBackend"]
