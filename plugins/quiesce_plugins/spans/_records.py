"""What the store holds for a pipeline: a track for each source and step, and an inbox of notes."""

from datetime import UTC, datetime, tzinfo
from typing import Final, Literal

from msgspec import Struct, field

from quiesce_plugins.spans._backlog import Backlog
from quiesce_plugins.spans._calendar import Calendar, Grain, calendar
from quiesce_plugins.spans._failures import Failures
from quiesce_plugins.spans._intervals import EMPTY, Intervals
from quiesce_plugins.spans._span import to_datetime

_BEFORE_ALL: Final = -(2**62)


class Definition(Struct, frozen=True):
    """All that decides what a step's output means. Its code and its batch size do not."""

    inputs: tuple[str, ...]  # sorted
    grain: Grain
    tz: str
    lookback: int
    version: str | None

    @property
    def calendar(self) -> Calendar:
        return calendar(self.grain, self.tz)


class Claim(Struct, frozen=True):
    """Dirt that a job has taken. The job can complete only while this record exists."""

    periods: Intervals
    lease: str


class Track(Struct, omit_defaults=True):
    """The state of one source or step. A source has only `published` and `touched`."""

    # What appends have published, or jobs of this definition completed. It only grows.
    published: Intervals = EMPTY
    # Wherever output may exist: torn appends too, and every period ever claimed. It only grows.
    touched: Intervals = EMPTY
    definition: Definition | None = None
    replaced: tuple[Definition, ...] = ()
    # Whole periods. Dirt leaves only into a claim, and comes back unless that claim completes.
    backlog: Backlog = field(default_factory=Backlog)
    # The end of the last period that an input has touched. It only rises. Dirt beyond it comes
    # from a lookback, and is not due yet.
    reach: int = _BEFORE_ALL
    # By job id. They never overlap each other, but newer dirt may overlap them.
    claims: dict[str, Claim] = {}
    # Always within the backlog or the claims.
    failures: Failures = field(default_factory=Failures)

    @property
    def zone(self) -> tzinfo:
        return self.definition.calendar.zone if self.definition else UTC

    def due(self) -> Intervals:
        return self.backlog.periods().before(self.reach)

    def running(self) -> Intervals:
        periods = EMPTY
        for claim in self.claims.values():
            periods |= claim.periods
        return periods

    def owed(self) -> Intervals:
        return self.due() | self.running()

    def watermark(self) -> datetime | None:
        if owed := self.owed():
            return to_datetime(owed.start, self.zone)
        return to_datetime(self.published.end, self.zone) if self.published else None


class Note(Struct, frozen=True, omit_defaults=True):
    """Something for the fold to take in. It has a key of its own, so posting it cannot conflict.

    A *phantom* says that an append is writing, and stays until that append ends, as *new*,
    *rewrite* or *torn*, or its lease does. A *redo* says that a job ended without completing.
    """

    kind: Literal["phantom", "new", "rewrite", "torn", "redo"]
    # Of the append or the job. An append's lease is named by it.
    id: str
    track: str
    span: Intervals
    error: str | None = None


class Job(Struct, frozen=True):
    """A claim, as its worker knows it."""

    id: str
    step: str
    periods: Intervals
