"""Clocks, and the runtime's one wake timer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Final, Protocol
from weakref import WeakSet

from quiesce._errors import ConfigError

TICK: Final = 1e-9
"""Times this close are the same time, so that three steps of 0.1 s reach 0.3 s."""

BACKGROUND: Final = 0
"""Housekeeping, which no wait cares about."""
EXPECTED: Final = 1
"""Work that a wait may need, so that it jumps a manual clock there."""
AWAITED: Final = 2
"""The same, and `idle()` waits for it too."""


class Clock(Protocol):
    def now(self) -> float:
        """The time in seconds. Times are stored, so runtimes on one store must agree on it."""


class SystemClock:
    def now(self) -> float:
        return time.time()


class Sleeper(Protocol):
    def next_wake(self) -> float: ...

    def wake(self) -> None: ...


class ManualClock:
    """A clock that moves only when told to, or when a runtime waits for it."""

    def __init__(self, start: float = 0.0) -> None:
        self._now = float(start)
        self._sleepers: WeakSet[Sleeper] = WeakSet()

    def now(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        """Move on, running what falls due on the way, each at its own time."""
        if not 0 <= seconds < math.inf:
            raise ConfigError(f"A clock cannot advance by {seconds} seconds.")
        end = self._now + seconds
        while True:
            sleepers = list(self._sleepers)
            due = min((sleeper.next_wake() for sleeper in sleepers), default=math.inf)
            self._now = max(self._now, min(due, end))
            for sleeper in sleepers:
                sleeper.wake()
            if due > end + TICK:
                return


class Timer:
    def __init__(self, due: float, callback: Callable[[], object], urgency: int) -> None:
        self.due = due
        # None once it has fired or been cancelled.
        self.callback: Callable[[], object] | None = callback
        self.urgency = urgency

    def cancel(self) -> None:
        self.callback = None


class Timers:
    """Every time at which something falls due. Whoever waits sleeps until the first."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.heap: list[tuple[float, int, Timer]] = []
        # Counts the timers ever set.
        self.serial = 0

    def at(self, due: float, callback: Callable[[], object], urgency: int) -> Timer:
        timer = Timer(due, callback, urgency)
        self.serial += 1
        heappush(self.heap, (due, self.serial, timer))
        return timer

    def first(self, urgency: int = BACKGROUND) -> float:
        """When the first timer of at least this urgency is due."""
        heap = self.heap
        while heap and heap[0][2].callback is None:
            heappop(heap)
        if heap and heap[0][2].urgency >= urgency:
            return heap[0][0]
        wanted = [due for due, _, each in heap if each.callback and each.urgency >= urgency]
        return min(wanted, default=math.inf)

    def take_due(self) -> list[Callable[[], object]]:
        callbacks: list[Callable[[], object]] = []
        limit = self.clock.now() + TICK
        while self.heap and self.heap[0][0] <= limit:
            timer = heappop(self.heap)[2]
            if timer.callback is not None:
                callbacks.append(timer.callback)
                timer.callback = None
        return callbacks
