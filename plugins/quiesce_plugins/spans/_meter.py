"""The progress bar of `quiesce spans work`."""

import time
from datetime import datetime
from typing import Final

from rich.progress import Progress

from quiesce_plugins.spans._pipeline import Pipeline
from quiesce_plugins.spans._span import to_instant
from quiesce_plugins.spans._status import Timeline
from quiesce_plugins.spans._worker import Report

_REFRESH_SECONDS: Final = 0.2


class Meter:
    """A bar for each step, showing how much of the time that it covers is done, by any worker."""

    def __init__(self, pipe: Pipeline, bars: Progress) -> None:
        self._pipe = pipe
        self._bars = bars
        self._jobs = bars.add_task("this worker", total=None, note="")
        self._steps = {
            timeline["name"]: bars.add_task(timeline["name"], note="")
            for timeline in pipe.status()["timelines"]
            if timeline["kind"] == "step"
        }
        self._refresh()

    def __call__(self, report: Report) -> None:
        self._bars.update(self._jobs, note=f"{report.ran} done, {report.failed} failed")
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refresh()

    def _refresh(self) -> None:
        self._refreshed = time.monotonic()
        for timeline in self._pipe.status()["timelines"]:
            if timeline["name"] in self._steps:
                share = _share_done(timeline)
                bar = self._steps[timeline["name"]]
                self._bars.update(bar, total=1, completed=share, note=f"{share:.0%}")


def _share_done(timeline: Timeline) -> float:
    done = _length(timeline["done"])
    owed = _length(timeline["dirty"] + timeline["running"] + timeline["failed"])
    return done / (done + owed) if done else 0.0


def _length(ranges: list[list[str]]) -> int:
    return sum(
        to_instant(datetime.fromisoformat(end)) - to_instant(datetime.fromisoformat(start))
        for start, end in ranges
    )
