"""Daily and monthly statistics for each airport, over hourly readings.

readings -> by_day -> daily -> by_month -> monthly
"""

import re
from datetime import date
from math import fsum
from typing import Annotated

from msgspec import Meta, Struct

from quiesce import Runtime
from quiesce_plugins import keyed

Measure = Annotated[float, Meta(gt=-1e6, lt=1e6)] | None


class Reading(Struct, frozen=True):
    origin: str
    year: int
    month: int
    day: int
    temp: Measure
    wind_speed: Measure
    precip: Measure

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Z0-9]{1,16}", self.origin):
            raise ValueError(f"the origin {self.origin!r} is not a code in capitals, such as JFK")
        if not all(0 < part < 10_000 for part in (self.year, self.month, self.day)):
            raise ValueError("the year, month or day is out of range")
        date(self.year, self.month, self.day)  # there is no 30 February


class Summary(Struct, frozen=True):
    hours: int
    hours_with_temp: int
    mean_temp: float | None
    top_wind: float | None
    precip: float


def day_of(reading: Reading) -> str:
    return f"{reading.origin}/{reading.year:04}-{reading.month:02}-{reading.day:02}"


def month_of(day: str, _: Summary) -> str:
    return day.rpartition("-")[0]


def summarise_day(hours: dict[str, Reading]) -> Summary:
    temps = [hour.temp for hour in hours.values() if hour.temp is not None]
    winds = [hour.wind_speed for hour in hours.values() if hour.wind_speed is not None]
    return Summary(
        hours=len(hours),
        hours_with_temp=len(temps),
        mean_temp=fsum(temps) / len(temps) if temps else None,
        top_wind=max(winds, default=None),
        precip=fsum(hour.precip or 0 for hour in hours.values()),
    )


def summarise_month(days: dict[str, Summary]) -> Summary:
    measured = sum(day.hours_with_temp for day in days.values())
    degrees = fsum((day.mean_temp or 0) * day.hours_with_temp for day in days.values())
    winds = [day.top_wind for day in days.values() if day.top_wind is not None]
    return Summary(
        hours=sum(day.hours for day in days.values()),
        hours_with_temp=measured,
        mean_temp=degrees / measured if measured else None,
        top_wind=max(winds, default=None),
        precip=fsum(day.precip for day in days.values()),
    )


class Weather:
    """Declaring runs nothing. Each function is called for a key when its result is first read."""

    def __init__(self, rt: Runtime) -> None:
        self.readings = rt.cell("demo/readings", default={}, type=dict[str, Reading])
        by_day = keyed.group_by(self.readings, day_of, name="demo/by_day")
        self.daily = keyed.map(by_day, summarise_day, name="demo/daily")
        by_month = keyed.group_by(self.daily, month_of, with_key=True, name="demo/by_month")
        self.monthly = keyed.map(by_month, summarise_month, name="demo/monthly")
