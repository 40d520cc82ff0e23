"""The pipeline. The data stays in files, and quiesce keeps only which days are out of date.

hourly/2013-02-12/EWR.json -> daily/2013-02-12.json -> seven_day/2013-02-12.json
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated
from zoneinfo import ZoneInfo

import msgspec

from quiesce import Runtime
from quiesce_plugins.spans import Pipeline, Span

NEW_YORK = ZoneInfo("America/New_York")


class Reading(msgspec.Struct, frozen=True):
    origin: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9]{1,8}\Z")]  # it names a file
    time_hour: Annotated[datetime, msgspec.Meta(tz=True)]
    temp: float | None
    wind_speed: float | None
    precip: float | None


class Summary(msgspec.Struct):
    """One airport's weather over some days."""

    hours: int
    low: float | None
    high: float | None
    top_wind: float | None
    precip: float


class Weather:
    def __init__(self, rt: Runtime, folder: Path) -> None:
        self.folder = folder
        self.pipe = pipe = Pipeline(rt, "weather")
        self.hourly = pipe.source("hourly")

        @pipe.step(inputs=[self.hourly], grain="day", tz=NEW_YORK)
        def daily(span: Span) -> None:
            day = span.start.date()
            airports = {}
            for path in sorted(folder.glob(f"hourly/{day}/*.json")):
                airports[path.stem] = _combine([_summarise(each) for each in _read_hours(path)])
            _write(folder / f"daily/{day}.json", airports)

        @pipe.step(inputs=[daily], grain="day", tz=NEW_YORK, lookback=6)
        def seven_day(span: Span) -> None:
            day = span.start.date()
            days = defaultdict(list)
            for back in range(7):
                for airport, summary in self.summaries("daily", day - timedelta(back)).items():
                    days[airport].append(summary)
            airports = {airport: _combine(days[airport]) for airport in sorted(days)}
            _write(folder / f"seven_day/{day}.json", airports)

    def deliver(self, readings: Sequence[Reading], *, rewrite: bool) -> None:
        """File the readings by day and airport, and publish the hours that they cover."""
        files = defaultdict(list)
        for reading in readings:
            day = reading.time_hour.astimezone(NEW_YORK).date()
            files[self.folder / f"hourly/{day}/{reading.origin}.json"].append(reading)
        hours = [reading.time_hour for reading in readings]
        with self.hourly.append(Span(min(hours), max(hours) + timedelta(hours=1)), rewrite=rewrite):
            for path, arrived in files.items():
                merged = {reading.time_hour: reading for reading in _read_hours(path) + arrived}
                _write(path, [merged[hour] for hour in sorted(merged)])

    def summaries(self, step: str, day: date) -> dict[str, Summary]:
        """What a step wrote for a day, by airport."""
        path = self.folder / f"{step}/{day}.json"
        if not path.exists():
            return {}
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Summary])


def _summarise(hour: Reading) -> Summary:
    return Summary(1, hour.temp, hour.temp, hour.wind_speed, hour.precip or 0.0)


def _combine(parts: Sequence[Summary]) -> Summary:
    return Summary(
        hours=sum(part.hours for part in parts),
        low=min((part.low for part in parts if part.low is not None), default=None),
        high=max((part.high for part in parts if part.high is not None), default=None),
        top_wind=max((part.top_wind for part in parts if part.top_wind is not None), default=None),
        precip=round(sum(part.precip for part in parts), 2),
    )


def _read_hours(path: Path) -> list[Reading]:
    return msgspec.json.decode(path.read_bytes(), type=list[Reading]) if path.exists() else []


def _write(path: Path, value: object) -> None:
    """Replace the whole file at once, which makes a step safe to run twice or to kill."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as file:
        file.write(msgspec.json.encode(value))
    Path(file.name).replace(path)
