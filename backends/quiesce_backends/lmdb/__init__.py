"""A store in a directory, for any number of processes on one machine."""

from quiesce_backends.lmdb._backend import LmdbBackend

__all__ = ["LmdbBackend"]
