"""Which periods may start now: those that are due, and whose inputs are not about to change."""

from bisect import bisect_right
from typing import NamedTuple

from quiesce_plugins.spans._intervals import EMPTY, Intervals, between
from quiesce_plugins.spans._ledger import Ledger
from quiesce_plugins.spans._records import Definition


class _Outlook(NamedTuple):
    """Where a track's output is going to change, as far as anything upstream shows."""

    pending: Intervals
    # The part of `pending` that has failed or waits for a failure, and so may never happen.
    stuck: Intervals


class Readiness:
    """Answers for one state of a ledger. A backoff counts if it lasts beyond `retry_by`."""

    def __init__(self, ledger: Ledger, retry_by: float) -> None:
        self._ledger = ledger
        self._retry_by = retry_by
        self._outlooks: dict[str, _Outlook] = {}

    def ready(self, step: str) -> Intervals:
        track = self._ledger.track(step)
        definition, due = track.definition, track.due()
        if definition is None or not due:
            return EMPTY
        waiting = definition.calendar.cover(
            self._of_inputs(definition).pending, definition.lookback
        )
        return due - waiting - track.running() - track.failures.periods(self._retry_by)

    def next_periods(self, step: str, batch: int) -> Intervals:
        """The step's longest dirty ready period, with up to `batch` - 1 that follow it."""
        track, ready = self._ledger.track(step), self.ready(step)
        if track.definition is None or not ready:
            return EMPTY
        start = track.backlog.first(ready)
        # What has failed runs alone, or one bad period would fail its neighbours for ever.
        together = ready - track.failures.periods()
        index = bisect_right(together.bounds, start)
        if index % 2 == 0:
            return between(start, track.definition.calendar.advance(start, 1))
        end = track.definition.calendar.advance(start, batch)
        return between(start, min(end, together.bounds[index]))

    def _of_inputs(self, definition: Definition) -> _Outlook:
        # An explicit stack, so that a chain of steps may be of any length.
        stack = list(definition.inputs)
        while stack:
            name = stack.pop()
            if name not in self._outlooks:
                above = self._ledger.track(name).definition
                inputs = above.inputs if above else ()
                if unknown := [each for each in inputs if each not in self._outlooks]:
                    stack += name, *unknown
                else:
                    self._outlooks[name] = self._outlook(name)
        pending = stuck = EMPTY
        for name in definition.inputs:
            pending |= self._outlooks[name].pending
            stuck |= self._outlooks[name].stuck
        return _Outlook(pending, stuck)

    def _outlook(self, name: str) -> _Outlook:
        track = self._ledger.track(name)
        pending = track.owed() | self._ledger.writing(name)
        stuck = track.failures.periods()
        if track.definition is None:
            return _Outlook(pending, stuck)
        inputs = self._of_inputs(track.definition)
        if inputs.pending:
            cover, lookback = track.definition.calendar.cover, track.definition.lookback
            stuck |= cover(inputs.stuck, lookback)
            # Work upstream will raise the reach, and make lookback dirt below it due.
            coming = cover(inputs.pending) - stuck
            reach = max(track.reach, coming.end) if coming else track.reach
            dirt = track.backlog.periods() | cover(inputs.pending, lookback)
            pending |= cover(inputs.pending) | dirt.before(reach)
        return _Outlook(pending, stuck & pending)
