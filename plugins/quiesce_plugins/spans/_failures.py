"""The periods of a step whose last job failed, and when each may be tried again."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from quiesce_plugins.spans._intervals import EMPTY, Intervals

_FIRST_BACKOFF: Final = 1.0
_LONGEST_BACKOFF: Final = 300.0
_DOUBLINGS: Final = 9  # enough to get from the first to the longest
_MAX_FAILURES: Final = 32


class Failure(Struct, frozen=True):
    periods: Intervals
    attempts: int
    retry_at: float
    error: str


class Failures(Struct, array_like=True):
    # Disjoint, oldest first, and few even when every job fails.
    records: list[Failure] = []

    def periods(self, waiting_at: float | None = None) -> Intervals:
        """The periods that failed or, given a time, those of them that are in backoff then."""
        periods = EMPTY
        for failure in self.records:
            if waiting_at is None or failure.retry_at > waiting_at:
                periods |= failure.periods
        return periods

    def add(self, periods: Intervals, error: str, now: float) -> None:
        before = max((old.attempts for old in self.records if old.periods & periods), default=0)
        backoff = min(_FIRST_BACKOFF * 2 ** min(before, _DOUBLINGS), _LONGEST_BACKOFF)
        self.clear(periods)
        self.records.append(Failure(periods, before + 1, now + backoff, error))
        self._merge(now)

    def clear(self, periods: Intervals) -> None:
        self.records = [
            replace(failure, periods=rest)
            for failure in self.records
            if (rest := failure.periods - periods)
        ]

    def end_backoff(self, periods: Intervals, now: float) -> None:
        """Let the periods be tried at once: what made them fail may have been mended."""
        for failure in self.records[:]:
            if failure.retry_at > now and (mended := failure.periods & periods):
                self.clear(mended)
                self.records.append(replace(failure, periods=mended, retry_at=0.0))
        self._merge(now)

    def _merge(self, now: float) -> None:
        """If there are too many, keep one for each stage of backoff, with its latest error."""
        if len(self.records) <= _MAX_FAILURES:
            return
        stages: dict[tuple[int, bool], Failure] = {}
        for failure in self.records:
            waiting = failure.retry_at > now
            stage = min(failure.attempts, _DOUBLINGS + 1), waiting
            other = stages.get(stage, failure)
            stages[stage] = Failure(
                failure.periods | other.periods,
                min(failure.attempts, other.attempts),
                # Neither puts a retry off, nor brings one into the past.
                (min if waiting else max)(failure.retry_at, other.retry_at),
                failure.error,
            )
        self.records = list(stages.values())
