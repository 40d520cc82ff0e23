"""Signals that survive restarts and span processes."""

from quiesce._cells import Cell, Computed
from quiesce._errors import (
    ConfigError,
    ConflictError,
    CycleError,
    Drop,
    EventDropped,
    EventError,
    InvalidValueError,
    LeaseLostError,
    MissingError,
    QuiesceError,
    ReadOnlyError,
    StoreError,
    UsageError,
    WaitTimeoutError,
)
from quiesce._gate import Gate
from quiesce._handles import Subscription
from quiesce._hookspecs import hookimpl
from quiesce._open import open
from quiesce._pieces import Piece
from quiesce._runtime import Runtime
from quiesce.events.event import current_event
from quiesce.events.intents import Intent
from quiesce.events.streams import Stream

__all__ = [
    "Cell",
    "Computed",
    "ConfigError",
    "ConflictError",
    "CycleError",
    "Drop",
    "EventDropped",
    "EventError",
    "Gate",
    "Intent",
    "InvalidValueError",
    "LeaseLostError",
    "MissingError",
    "Piece",
    "QuiesceError",
    "ReadOnlyError",
    "Runtime",
    "StoreError",
    "Stream",
    "Subscription",
    "UsageError",
    "WaitTimeoutError",
    "current_event",
    "hookimpl",
    "open",
]
