"""`quiesce load`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import typer

import quiesce
from quiesce import InvalidValueError, QuiesceError
from quiesce_plugins.cli._options import JsonOption, SpaceOption, StoreOption
from quiesce_plugins.cli._output import counted, print_json, printable, progress_bar
from quiesce_plugins.cli._rows import Row, RowReader

# From this many rows on, fetching the document's keys once beats asking for each.
_MANY: Final = 500


def load(
    document: Annotated[str, typer.Argument(metavar="DOC", help="The document to merge into.")],
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="CSV, JSON, JSON Lines."),
    ],
    key: Annotated[
        list[str],
        typer.Option(metavar="COLUMN", help="What identifies a row. Several are joined with /."),
    ],
    text: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Keep this CSV column as text.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark of a CSV file.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="By default, it is detected.")] = None,
    store: StoreOption = None,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Merge a file's rows into a document, in one transaction."""
    reader = RowReader(file, key, text or [], decimal, encoding)
    with progress_bar() as bar:
        task = bar.add_task("Reading", total=None)
        rows = _by_key(reader.read(), key, file)
        with quiesce.open(store, space=space) as runtime:
            cell = runtime.cell(document)
            if len(rows) >= _MANY:
                with suppress(QuiesceError):  # it is absent, or the first write says what is wrong
                    cell.keys()

            def merge() -> None:
                bar.reset(task, total=len(rows), description="Storing")
                for name, row in bar.track(rows.items(), task_id=task):
                    try:
                        cell[name].set(row.fields)
                    except InvalidValueError as error:
                        raise InvalidValueError(f"{file}, line {row.line}: {error}") from None

            runtime.transact(merge)
    for note in reader.notes:
        typer.echo(printable(note), err=True)
    if as_json:
        print_json({"document": document, "rows": len(rows)}, one_line=True)
    else:
        typer.echo(f"Loaded {counted(len(rows), 'row')} into {printable(document)}.")


def _by_key(rows: Iterable[Row], columns: Sequence[str], file: Path) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        key = "/".join(_key_part(row, column, file) for column in columns)
        if key in found:
            raise InvalidValueError(
                f"{file} has the key {key!r} twice, on lines {found[key].line} and {row.line}. "
                "Remove one, or add another --key."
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
