"""A live, read-only web page of a runtime: `quiesce inspect APP`, or `with serve(rt) as url`."""

from quiesce_contrib.inspector._server import serve

__all__ = ["serve"]
