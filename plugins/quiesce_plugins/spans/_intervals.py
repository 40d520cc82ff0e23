"""Sets of instants, kept as sorted half-open intervals."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Final

from msgspec import Struct


class Intervals(Struct, frozen=True, array_like=True, gc=False):
    """An immutable set. Each operation walks the smaller operand and bisects the larger."""

    # Strictly rising: start, end, start, end. An instant is in the set exactly when an odd number
    # of bounds are at or before it.
    bounds: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.bounds)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        bounds = iter(self.bounds)
        return zip(bounds, bounds, strict=False)

    @property
    def start(self) -> int:
        return self.bounds[0]

    @property
    def end(self) -> int:
        return self.bounds[-1]

    def __or__(self, other: "Intervals") -> "Intervals":
        small, large = _by_size(self, other)
        return large._paint(small, inside=True) if small.bounds else large

    def __sub__(self, other: "Intervals") -> "Intervals":
        if not self.bounds or not other.bounds:
            return self
        if len(other.bounds) > len(self.bounds):
            other &= self
        return self._paint(other, inside=False)

    def __and__(self, other: "Intervals") -> "Intervals":
        small, large = _by_size(self, other)
        if not small.bounds:
            return small
        bounds: list[int] = []
        for start, end in small:
            first, last = bisect_right(large.bounds, start), bisect_left(large.bounds, end)
            bounds += (start,) * (first % 2) + large.bounds[first:last] + (end,) * (last % 2)
        return Intervals(tuple(bounds))

    def before(self, limit: int) -> "Intervals":
        """The part of the set that is earlier than `limit`."""
        if not self.bounds or self.bounds[-1] <= limit:
            return self
        last = bisect_left(self.bounds, limit)
        return Intervals(self.bounds[:last] + (limit,) * (last % 2))

    def _paint(self, other: "Intervals", *, inside: bool) -> "Intervals":
        """Put every instant of `other` inside the set, or outside it."""
        bounds = list(self.bounds)
        for start, end in other:
            first, last = bisect_left(bounds, start), bisect_right(bounds, end)
            bounds[first:last] = (start,) * (first % 2 != inside) + (end,) * (last % 2 != inside)
        return Intervals(tuple(bounds))


EMPTY: Final = Intervals()


def between(start: int, end: int) -> Intervals:
    return Intervals((start, end))


def _by_size(one: Intervals, other: Intervals) -> tuple[Intervals, Intervals]:
    return (one, other) if len(one.bounds) < len(other.bounds) else (other, one)
