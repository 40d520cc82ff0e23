"""The plain version of a pipeline: time is numbered hours, and a period is a range of them."""

from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import groupby
from typing import NamedTuple
from zlib import crc32
from zoneinfo import ZoneInfo

from quiesce_plugins.spans import Span

# The following days hold a month's end, a week's end and, in London, a day of 23 hours.
ORIGIN = datetime(2013, 3, 28, tzinfo=UTC)
HOUR = timedelta(hours=1)
_LABELS = {"hour": "%j %H %z", "day": "%j", "week": "%G %V", "month": "%m"}


class Plan(NamedTuple):
    inputs: tuple[str, ...]
    grain: str
    tz: str = "UTC"
    lookback: int = 0
    version: int = 0


def span_of(hours):
    return Span(ORIGIN + hours.start * HOUR, ORIGIN + hours.stop * HOUR)


def hours_of(span):
    return range((span.start - ORIGIN) // HOUR, (span.end - ORIGIN) // HOUR)


@cache
def _periods(grain, tz):
    def label(hour):
        return (ORIGIN + hour * HOUR).astimezone(ZoneInfo(tz)).strftime(_LABELS[grain])

    groups = [list(hours) for _, hours in groupby(range(-1500, 3000), label)]
    return {hour: range(hours[0], hours[-1] + 1) for hours in groups for hour in hours}


def period_at(plan, hour):
    return _periods(plan.grain, plan.tz)[hour]


def periods_over(plan, hours):
    return sorted({period_at(plan, hour) for hour in hours}, key=lambda period: period.start)


def compute(plan, period, data):
    """A digest of all that the step may read, or None if the period itself has no input."""
    first = period
    for _ in range(plan.lookback):
        first = period_at(plan, first.start - 1)
    if not any(hour in data[name] for name in plan.inputs for hour in period):
        return None
    window = range(first.start, period.stop)
    seen = plan, [list(map(data[name].get, window)) for name in plan.inputs]
    return crc32(repr(seen).encode())


def from_scratch(plans, sources):
    data = dict(sources)
    for name, plan in plans.items():
        data[name] = {}
        for period in periods_over(plan, [hour for each in plan.inputs for hour in data[each]]):
            data[name].update(dict.fromkeys(period, compute(plan, period, data)))
    return data


class Forecast:
    """Which periods must run, when nothing goes wrong."""

    def __init__(self, plans):
        self.plans = plans
        self.dirt = {name: set() for name in plans}
        self.reach = dict.fromkeys(plans, -9999)

    def after(self, changed):
        changed, runs = dict(changed), []
        for name, plan in self.plans.items():
            for period in periods_over(plan, [h for each in plan.inputs for h in changed[each]]):
                self.reach[name] = max(self.reach[name], period.stop)
                for _ in range(plan.lookback + 1):
                    self.dirt[name].add(period)
                    period = period_at(plan, period.stop)
            due = {period for period in self.dirt[name] if period.start < self.reach[name]}
            self.dirt[name] -= due
            changed[name] = [hour for period in due for hour in period]
            runs += [(name, period) for period in due]
        return runs
