"""Which columns of a CSV file hold numbers, and what those are."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Final

from quiesce import InvalidValueError

Numbers = dict[str, int | float | None]
"""A column's numbers, by the text that they were written as."""

MISSING: Final = ("", "NA")
_MARKS: Final = {"point": (".", ","), "comma": (",", ".")}
# Zeros or a plus sign in front mark a code or a telephone number, which is text.
_PATTERNS: Final = {
    name: re.compile(
        rf"-?(?=[{mark}]?[0-9])(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{group}\xa0\u202f][0-9]{{3}})+)?"
        rf"(?P<fraction>([{mark}][0-9]+)?([eE][-+]?[0-9]+)?)"
    )
    for name, (mark, group) in _MARKS.items()
}


def number_columns(
    table: Mapping[int, Mapping[str, str]],
    columns: Sequence[str],
    delimiter: str,
    decimal: str | None,
    notes: list[str],
) -> dict[str, Numbers]:
    """`table` has the rows by line. One decimal mark holds for the whole of it."""
    readings: dict[str, dict[str, Numbers]] = {mark: {} for mark in _MARKS}
    for column in columns:
        texts = {row[column] for row in table.values()}
        for mark, found in readings.items():
            if (numbers := _read(texts, mark)) is not None:
                found[column] = numbers
    if decimal is None:
        decimal = _choose(table, readings["point"], readings["comma"], delimiter)
        if decimal == "comma":
            notes.append("Read commas in numbers as decimal marks. If not, give --decimal point.")
    return readings[decimal]


def stray_text(table: Mapping[int, Mapping[str, str]], column: str) -> list[str]:
    """A note for a column that stays text, if at least half of its values are numbers."""
    texts = {line: row[column] for line, row in table.items() if row[column].strip() not in MISSING}
    words = {text for text in set(texts.values()) if not any(_read({text}, m) for m in _MARKS)}
    lines = [line for line, text in texts.items() if text in words]
    if not lines or 2 * len(lines) > len(texts):
        return []
    return [
        f"The column {column!r} stays text, since line {lines[0]} has {texts[lines[0]][:40]!r}."
    ]


def _choose(
    table: Mapping[int, Mapping[str, str]],
    point: dict[str, Numbers],
    comma: dict[str, Numbers],
    delimiter: str,
) -> str:
    if point.keys() - comma.keys() or point == comma:
        return "point"
    if comma.keys() - point.keys() and delimiter != ",":
        return "comma"
    for line, row in table.items():
        for column, numbers in comma.items():
            text = row[column]
            differs = numbers[text] != point[column][text] if column in point else "," in text
            # Semicolons are what spreadsheets write where the comma is the decimal mark.
            if differs and ("," in text or delimiter == ";"):
                raise InvalidValueError(
                    f"line {line}: {text!r} in the column {column!r} can be read in two ways. "
                    "Give --decimal point or --decimal comma."
                )
    return "point"


def _read(texts: set[str], decimal: str) -> Numbers | None:
    """None unless every text is a number that can be stored, or is missing."""
    mark, group = _MARKS[decimal]
    plain = str.maketrans(mark, ".", group + "\xa0\u202f")
    numbers: Numbers = {}
    for text in texts:
        written = text.strip().replace("\N{MINUS SIGN}", "-")
        if written in MISSING:
            numbers[text] = None
            continue
        match = _PATTERNS[decimal].fullmatch(written)
        if match is None or not math.isfinite(number := float(written.translate(plain))):
            return None
        if not match["fraction"]:
            number = int(written.translate(plain))
            if not -(2**63) <= number < 2**63:
                return None
        numbers[text] = number
    return numbers
