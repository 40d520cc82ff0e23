"""Keyed collections: operators over a dict that pay only for the keys that change."""

from quiesce_plugins.keyed._operators import count, filter, group_by, map, reduce, sum

__all__ = ["count", "filter", "group_by", "map", "reduce", "sum"]
