"""A file's rows by their keys, as they are or converted to a type."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import typer
from msgspec.inspect import type_info

from quiesce import InvalidValueError
from quiesce_plugins.cli._numbers import MISSING
from quiesce_plugins.cli._output import printable
from quiesce_plugins.cli._rows import Row, RowReader, column_named

T = TypeVar("T")


def read_rows(
    file: Path,
    key: Sequence[str],
    type: type[T],
    *,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
) -> dict[str, T]:
    """Read a file as `quiesce load` does, and have msgspec convert each row to `type`.

    `key` lists the columns that identify a row. What was guessed is said on standard error.
    """
    reader = RowReader(file, key, [], decimal, encoding)
    rows = by_key(reader.read(), key, file)
    columns = {column for row in rows.values() for column in row.fields}
    wanted = [each.encode_name for each in getattr(type_info(type), "fields", ())]
    renamed = {column_named(name, columns): name for name in wanted}
    keys = [column_named(name, columns) for name in key]
    found = {}
    for name, row in rows.items():
        # One bad value leaves its column as text, and the error should blame that value's line.
        fields = row.fields | {
            column: None if value.strip() in MISSING and column not in keys else value.strip()
            for column, value in row.fields.items()
            if isinstance(value, str)
        }
        fields = {renamed.get(column, column): value for column, value in fields.items()}
        try:
            found[name] = msgspec.convert(fields, type, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidValueError(f"{file}, line {row.line}: {error}.") from None
    for note in reader.notes:
        typer.echo(printable(note), err=True)
    return found


def by_key(rows: Iterable[Row], columns: Sequence[str], file: Path) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        key = "/".join(_key_part(row, column, file) for column in columns)
        if key in found:
            raise InvalidValueError(
                f"{file} has the key {key!r} twice, on lines {found[key].line} and {row.line}. "
                f"Each row needs its own {'/'.join(columns)}."
            )
        found[key] = row
    if not found:
        raise InvalidValueError(f"{file} has no rows.")
    return found


def _key_part(row: Row, column: str, file: Path) -> str:
    value: Any = row.written.get(column)
    if type(value) not in (str, int, float) or not str(value).strip():
        raise InvalidValueError(
            f"{file}, line {row.line}: the key {column!r} needs text or a number. "
            f"The row has: {', '.join(name for name, each in row.written.items() if each)}."
        )
    return str(value).strip()
