"""Hourly readings, from a CSV file like the one that ships with the demo."""

import csv
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from quiesce import InvalidValueError

_COLUMNS = ("origin", "time_hour", "temp", "wind_speed", "precip")


class Reading(msgspec.Struct, frozen=True):
    origin: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9]{1,8}\Z")]  # it names a file
    time_hour: Annotated[datetime, msgspec.Meta(tz=True)]
    temp: float | None
    wind_speed: float | None
    precip: float | None


def read_csv(path: Path) -> list[Reading]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = csv.DictReader(file)
            if missing := [name for name in _COLUMNS if name not in (rows.fieldnames or ())]:
                raise InvalidValueError(f"{path} lacks these columns: {', '.join(missing)}.")
            readings = [_parse(row, f"{path}, line {rows.line_num}") for row in rows]
    except (OSError, UnicodeError, csv.Error) as error:
        raise InvalidValueError(f"{path} cannot be read as CSV in UTF-8: {error}.") from None
    if not readings:
        raise InvalidValueError(f"{path} has a header and no readings.")
    return readings


def _parse(row: dict[str, str], place: str) -> Reading:
    fields = {name: None if row[name] in ("", "NA") else row[name] for name in _COLUMNS}
    try:
        return msgspec.convert(fields, Reading, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidValueError(f"{place} is not a reading: {error}. Mend or remove it.") from None
