"""Signals that survive restarts and span processes."""

from quiesce._errors import ConfigError, ConflictError, LeaseLostError, QuiesceError, StoreError

__all__ = ["ConfigError", "ConflictError", "LeaseLostError", "QuiesceError", "StoreError"]
