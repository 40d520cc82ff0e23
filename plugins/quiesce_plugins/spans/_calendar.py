"""Where the periods of a grain begin and end in a time zone."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Final, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from quiesce import ConfigError
from quiesce_plugins.spans._intervals import Intervals, between
from quiesce_plugins.spans._span import to_datetime, to_instant

Grain = Literal["minute", "hour", "day", "week", "month"]

# Data must lie well inside datetime's range, so that rounding it outwards never overflows.
SUPPORTED: Final = between(
    to_instant(datetime(100, 1, 1, tzinfo=UTC)), to_instant(datetime(9000, 1, 1, tzinfo=UTC))
)
# Where a lookback of any length stops.
_HORIZON: Final = to_instant(datetime(9900, 1, 1, tzinfo=UTC))
_REMEMBERED: Final = 1 << 14
_DAY: Final = 86_400 * 1_000_000
# Too short for a clock to move by a fraction of an hour and then move back.
_SEASON: Final = 30 * _DAY
_DECADE: Final = 3653 * _DAY


class Calendar(ABC):
    """Divides all time into periods. A *boundary* is an instant at which one begins."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone

    @abstractmethod
    def floor(self, instant: int) -> int:
        """The last boundary at or before the instant."""

    @abstractmethod
    def advance(self, boundary: int, periods: int) -> int:
        """The boundary so many periods later."""

    def cover(self, intervals: Intervals, extra: int = 0) -> Intervals:
        """Every period that the intervals touch, and the `extra` periods after each."""
        bounds = intervals.bounds
        covered: list[int] = []
        index = 0
        while index < len(bounds):
            start, end, extended = _round_out(self, bounds[index], bounds[index + 1], extra)
            if covered and start <= covered[-1]:
                covered[-1] = extended
            else:
                covered += start, extended
            index = bisect_right(bounds, end) // 2 * 2  # skip intervals in the same periods
        return Intervals(tuple(covered))


@lru_cache(_REMEMBERED)  # each poll rounds the same outstanding work again
def _round_out(periods: Calendar, start: int, end: int, extra: int) -> tuple[int, int, int]:
    end = periods.advance(periods.floor(end - 1), 1)
    return periods.floor(start), end, periods.advance(end, extra) if extra else end


class _ClockCalendar(Calendar):
    """Periods begin whenever the local clock shows a whole minute or hour, repeated or not."""

    def __init__(self, zone: tzinfo, seconds: int) -> None:
        super().__init__(zone)
        self._length = seconds * 1_000_000

    def _phase(self, instant: int) -> int:
        """How far the local clock is from UTC, beyond whole periods."""
        offset = to_datetime(instant, self.zone).utcoffset() or timedelta()
        return offset // timedelta.resolution % self._length

    def _shift(self, start: int, end: int) -> int:
        """Where the phase changes, between two instants whose phases differ."""
        before = self._phase(start)
        instants = range(start, end + 1)
        return start + bisect_left(instants, True, key=lambda each: self._phase(each) != before)

    def floor(self, instant: int) -> int:
        while True:
            phase = self._phase(instant)
            boundary = instant - (instant + phase) % self._length
            if self._phase(boundary) == phase:
                return boundary
            instant = self._shift(boundary, instant) - 1

    def advance(self, boundary: int, periods: int) -> int:
        length = self._length
        while (stride := min(periods, (_HORIZON - boundary) // length)) > 0:
            if stride * length < _DECADE:  # else it means "for ever", and need not be exact
                stride = min(stride, _SEASON // length)
            end = boundary + stride * length
            if (end + self._phase(end)) % length:
                shift = self._shift(boundary, end)
                stride = (shift - 1 - boundary) // length + 1
                end = shift + -(shift + self._phase(shift)) % length
            boundary, periods = end, periods - stride
        return boundary


class _DateCalendar(Calendar):
    """Periods are numbered, and begin with the first instant of a local date."""

    def __init__(self, zone: tzinfo, grain: Grain) -> None:
        super().__init__(zone)
        self._days = {"day": 1, "week": 7}.get(grain)  # None for months
        self._last = self._number(_HORIZON)

    def _start(self, number: int) -> int:
        if self._days:
            midnight = datetime.fromordinal(number * self._days + 1)  # day 1 was a Monday
        else:
            midnight = datetime(number // 12, number % 12 + 1, 1)
        return to_instant(midnight.replace(tzinfo=self.zone))

    def _number(self, instant: int) -> int:
        local = to_datetime(instant, self.zone)
        if self._days:
            number = (local.toordinal() - 1) // self._days
        else:
            number = local.year * 12 + local.month - 1
        # The local date misleads where a clock change crosses midnight.
        while self._start(number) > instant:
            number -= 1
        while self._start(number + 1) <= instant:
            number += 1
        return number

    def floor(self, instant: int) -> int:
        return self._start(self._number(instant))

    def advance(self, boundary: int, periods: int) -> int:
        number = min(self._number(boundary) + periods, self._last)
        end = self._start(number)
        if self._days == 1 and end - boundary < periods * _DAY - _DAY * 3 // 4:
            return self._start(number + 1)  # the zone crossed the date line, and skipped a date
        return end


@cache
def calendar(grain: Grain, tz: str) -> Calendar:
    zone = _find_zone(tz)
    if grain == "minute" or grain == "hour":
        return _ClockCalendar(zone, 60 if grain == "minute" else 3600)
    return _DateCalendar(zone, grain)


def check_grain(grain: object) -> None:
    if grain not in get_args(Grain):
        raise ConfigError(f"Unknown grain {grain!r}. Use one of: {', '.join(get_args(Grain))}.")


def _find_zone(tz: str) -> tzinfo:
    try:
        return UTC if tz == "UTC" else ZoneInfo(tz)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(
            f"Unknown time zone {tz!r}. Use an IANA name such as 'America/New_York' or 'UTC'. "
            "If it is one, this machine has no zone database: install the tzdata package."
        ) from None
