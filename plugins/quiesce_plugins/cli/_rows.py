"""The rows of a CSV, JSON or JSON Lines file, each with the line that it starts on."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Final, NamedTuple

from quiesce import InvalidValueError
from quiesce_plugins.cli._json import STRICT
from quiesce_plugins.cli._numbers import number_columns, stray_text

# chardet and clevercsv are imported where they are used, since most commands read no file.

_SPACE: Final = re.compile(r"\s*")
_DELIMITERS: Final = [",", ";", "\t", "|"]
_SAMPLE_LINES: Final = 50
_SPELLINGS: Final[Sequence[Callable[[str], str]]] = (str, str.casefold)
_TOTAL: Final = re.compile(r"\s*(grand |sub)?totals?:?\s*", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    fields: dict[str, Any]
    # The fields as the file has them. Keys are made from these, so that `1.50` stays `1.50`.
    written: dict[str, Any]


def column_named(name: str, columns: Collection[str]) -> str:
    """The column with this name or, failing that, the only one that differs from it by case."""
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def _first_record(lines: list[str], delimiter: str) -> list[str]:
    """A quoted field may go on over several lines, unless its quotes are wrong."""
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return next(csv.reader(lines[:1], delimiter=delimiter, skipinitialspace=True))


def _detect_delimiter(lines: list[str]) -> str:
    import clevercsv

    # The detector raises at a NUL, which the reader takes as any other character.
    sample = "".join(lines).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    return dialect.delimiter if dialect and dialect.delimiter else ","


@dataclass
class RowReader:
    path: Path
    keys: Sequence[str]
    text_columns: Sequence[str]
    decimal: str | None
    encoding: str | None
    # What was guessed or skipped, for the user to check.
    notes: list[str] = field(default_factory=list)

    def read(self) -> list[Row]:
        text = self._decode()
        suffix = self.path.suffix.lower()
        if suffix in (".json", ".jsonl", ".ndjson") or (
            suffix not in (".csv", ".tsv") and re.match(r"\s*(\[\s*)?\{", text)
        ):
            return list(self._json(re.sub(r"\r\n?", "\n", text)))
        return self._csv(text)

    def _error(self, line: int, problem: str) -> InvalidValueError:
        return InvalidValueError(f"{self.path}, line {line}: {problem}")

    def _decode(self) -> str:
        import chardet

        try:
            data = self.path.read_bytes()
        except OSError as error:
            raise InvalidValueError(f"{self.path} cannot be read: {error.strerror}.") from None
        encoding = self.encoding or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
        if encoding is None:
            raise InvalidValueError(f"{self.path} is not text. Save it as CSV, in UTF-8.")
        try:
            text = data.decode(encoding)
        except (LookupError, ValueError) as error:
            raise InvalidValueError(
                f"{self.path} cannot be read as {encoding}: {error}. Give its --encoding."
            ) from None
        if self.encoding is None and not encoding.lower().startswith(("utf", "ascii")):
            self.notes.append(f"Read as {encoding}. If letters are wrong, give its --encoding.")
        return text.removeprefix("\ufeff")

    def _json(self, text: str) -> Iterator[Row]:
        """One array of objects, or objects one after another. Decoded singly, to know lines."""

        def skip_space(position: int) -> int:
            space = _SPACE.match(text, position)
            return space.end() if space else position

        start = skip_space(0)
        is_array = text.startswith("[", start)
        line, counted_to = 1, 0
        try:
            if is_array:
                json.loads(text)  # checks the commas and brackets that are stepped over below
                start = skip_space(start + 1)
            while start < len(text) and not (is_array and text[start] == "]"):
                line, counted_to = line + text.count("\n", counted_to, start), start
                value, end = STRICT.raw_decode(text, start)
                if not isinstance(value, dict):
                    raise ValueError("a row must be an object")
                yield Row(line, value, value)
                start = skip_space(end)
                if is_array and text[start] == ",":
                    start = skip_space(start + 1)
        except json.JSONDecodeError as error:
            raise self._error(error.lineno, f"this is not JSON: {error.msg}.") from None
        except (ValueError, RecursionError) as error:
            raise self._error(line, f"{error}.") from None

    def _csv(self, text: str) -> list[Row]:
        lines = io.StringIO(text, newline="").readlines()
        csv.field_size_limit(max(len(text), csv.field_size_limit()))
        start, delimiter = self._find_header(lines)
        if any(re.search(r"\w", line) for line in lines[:start]):
            self.notes.append(f"Skipped what is above the header, which is on line {start + 1}.")
        (_, header), *records = self._records(lines, start, delimiter)
        names = [name.strip() for name in header]
        while not names[-1]:
            names.pop()
        for name, count in Counter(filter(None, names)).items():
            if count > 1:
                raise self._error(start + 1, f"{count} columns are named {name!r}. Rename one.")
        keys = {key: column_named(key, names) for key in self.keys}
        texts = [column_named(name, names) for name in self.text_columns]
        for name in texts:
            if name not in names:
                raise self._error(start + 1, f"there is no column {name!r} to keep as text.")
        # A column with no name, as a row number often is, is named after its position.
        for index, name in enumerate(names):
            if not name and any("".join(record[index : index + 1]) for _, record in records):
                names[index] = f"column {index + 1}"
        table = {line: self._fields(line, record, names) for line, record in records}
        columns = [name for name in names if name and name not in texts]
        try:
            numbers = number_columns(table, columns, delimiter, self.decimal, self.notes)
        except InvalidValueError as error:
            raise InvalidValueError(f"{self.path}, {error}") from None
        for name in columns:
            if name not in numbers and name not in keys.values():
                self.notes += stray_text(table, name)
        for line, record in records[-1:]:
            if _TOTAL.fullmatch(record[0]):
                self.notes.append(f"Line {line} looks like a total, and was read as a row.")
        for name in keys.values():
            if None in numbers.get(name, {}).values():
                del numbers[name]  # a key such as NA is a name, not a gap
        return [
            Row(
                line,
                row | {name: values[row[name]] for name, values in numbers.items()},
                row | {key: row.get(name) for key, name in keys.items()},
            )
            for line, row in table.items()
        ]

    def _fields(self, line: int, record: list[str], names: list[str]) -> dict[str, str]:
        if len(record) < len(names) or "".join(record[len(names) :]).strip():
            raise self._error(
                line,
                f"the header has {len(names)} fields, and this row has {len(record)}. "
                "Mend or remove it.",
            )
        if [each.strip() for each in record[: len(names)]] == names:
            raise self._error(line, "the header comes again. Remove it.")
        return {name: value for name, value in zip(names, record, strict=False) if name}

    def _find_header(self, lines: list[str]) -> tuple[int, str]:
        """The header is the first row that has every key column. Give its line and delimiter."""
        top = lines[:_SAMPLE_LINES]
        fallback: tuple[int, str] | None = None
        for spell, start in product(_SPELLINGS, range(len(top))):
            wanted = set(map(spell, self.keys))
            sample = lines[start : start + _SAMPLE_LINES]
            fitting = [
                delimiter
                for delimiter in _DELIMITERS
                if {spell(name.strip()) for name in _first_record(sample, delimiter)} >= wanted
            ]
            if fitting:
                if (detected := _detect_delimiter(sample)) in fitting:
                    return start, detected
                fallback = fallback or (start, fitting[0])
        # The detector can only guess where each line has two kinds of delimiter. The keys tell.
        if fallback is not None:
            return fallback
        first = next((line.strip() for line in top if line.strip()), None)
        if first is None:
            raise InvalidValueError(f"{self.path} is empty.")
        raise InvalidValueError(
            f"{self.path} has no header with {' and '.join(map(repr, self.keys))} in it. "
            f"It starts: {first[:200]}"
        )

    def _records(
        self, lines: list[str], start: int, delimiter: str
    ) -> Iterator[tuple[int, list[str]]]:
        spaced = f"{delimiter} " in lines[start]
        reader = csv.reader(
            lines[start:], delimiter=delimiter, skipinitialspace=spaced, strict=True
        )
        line = start + 1
        try:
            for record in reader:
                if "".join(record).strip():
                    yield line, record
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise self._error(line, f"this is not CSV: {error}. Check its quotes.") from None
