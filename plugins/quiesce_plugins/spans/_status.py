"""A pipeline's timelines as plain data, for the command line, the inspector and scripts."""

from datetime import UTC, datetime, tzinfo
from typing import Literal, TypedDict

from quiesce_plugins.spans._intervals import EMPTY, Intervals
from quiesce_plugins.spans._ledger import Ledger
from quiesce_plugins.spans._span import to_spans

Ranges = list[list[str]]
"""Sorted `[start, end]` pairs in ISO 8601."""


class FailureStatus(TypedDict):
    periods: Ranges
    attempts: int
    retry_at: str
    error: str


class Timeline(TypedDict):
    """One source or step. `done`, `dirty`, `running` and `failed` never overlap."""

    name: str
    kind: Literal["source", "step"]
    inputs: list[str]
    grain: str | None
    tz: str
    lookback: int
    version: str | None
    watermark: str | None
    done: Ranges
    dirty: Ranges
    running: Ranges
    failed: Ranges
    failures: list[FailureStatus]
    stood_down: bool


class Status(TypedDict):
    pipeline: str
    timelines: list[Timeline]


def timeline(ledger: Ledger, name: str, *, stood_down: bool) -> Timeline:
    """For a source, done means published, running a write in flight, and failed a torn one."""
    track = ledger.track(name)
    definition, zone, watermark = track.definition, track.zone, track.watermark()
    if definition:
        running = track.running()
        failed = track.failures.periods() - running
        dirty = track.due() - running - failed
    else:
        running = ledger.writing(name)
        failed = track.touched - track.published - running
        dirty = EMPTY
    return Timeline(
        name=name,
        kind="step" if definition else "source",
        inputs=list(definition.inputs) if definition else [],
        grain=definition.grain if definition else None,
        tz=definition.tz if definition else "UTC",
        lookback=definition.lookback if definition else 0,
        version=definition.version if definition else None,
        watermark=watermark.isoformat() if watermark else None,
        done=_ranges(track.published - dirty - running - failed, zone),
        dirty=_ranges(dirty, zone),
        running=_ranges(running, zone),
        failed=_ranges(failed, zone),
        failures=[
            FailureStatus(
                periods=_ranges(failure.periods, zone),
                attempts=failure.attempts,
                retry_at=datetime.fromtimestamp(max(failure.retry_at, ledger.now), UTC).isoformat(),
                error=failure.error,
            )
            for failure in track.failures.records
        ],
        stood_down=stood_down,
    )


def _ranges(intervals: Intervals, zone: tzinfo) -> Ranges:
    return [[span.start.isoformat(), span.end.isoformat()] for span in to_spans(intervals, zone)]
