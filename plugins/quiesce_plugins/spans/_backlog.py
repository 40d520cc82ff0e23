"""A step's dirt, in the order in which it is to be served."""

from typing import Final

from msgspec import Struct

from quiesce_plugins.spans._intervals import EMPTY, Intervals

_MAX_COHORTS: Final = 16


class Cohort(Struct, array_like=True):
    """Periods that fell dirty at about the same time. They are served in calendar order."""

    since: float
    periods: Intervals


class Backlog(Struct, array_like=True):
    """A queue of cohorts, longest dirty first.

    Only the last cohort takes new dirt, and it is served only when there is room behind it, so a
    period that is dirtied again and again cannot keep an older one waiting.
    """

    # Disjoint, none empty, and few, however many appends there were.
    cohorts: list[Cohort] = []

    def periods(self) -> Intervals:
        return _union(self.cohorts)

    def add(self, periods: Intervals, now: float) -> None:
        """Queue the periods. Those that are dirty already keep their places."""
        periods -= self.periods()
        if not periods:
            return
        if self.cohorts and (
            periods.start >= self.cohorts[-1].periods.end or len(self.cohorts) >= _MAX_COHORTS
        ):
            self.cohorts[-1].periods |= periods
        else:
            self.cohorts.append(Cohort(now, periods))

    def first(self, ready: Intervals) -> int:
        """The start of the longest dirty period among `ready`, which is part of the backlog."""
        return next(found.start for cohort in self.cohorts if (found := cohort.periods & ready))

    def take(self, periods: Intervals) -> None:
        """Remove the periods. Cohorts that were passed over become one, to make room."""
        served = next(at for at, cohort in enumerate(self.cohorts) if cohort.periods & periods)
        if served > 1:
            self.cohorts[:served] = [Cohort(self.cohorts[0].since, _union(self.cohorts[:served]))]
        for cohort in self.cohorts:
            cohort.periods -= periods
        self.cohorts = [cohort for cohort in self.cohorts if cohort.periods]


def _union(cohorts: list[Cohort]) -> Intervals:
    periods = EMPTY
    for cohort in cohorts:
        periods |= cohort.periods
    return periods
