"""`quiesce load`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Final, Literal

import typer

import quiesce
from quiesce import InvalidValueError, QuiesceError
from quiesce_plugins.cli._keyed_rows import by_key
from quiesce_plugins.cli._options import JsonOption, SpaceOption, StoreOption
from quiesce_plugins.cli._output import counted, print_json, printable, progress_bar
from quiesce_plugins.cli._rows import RowReader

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
        rows = by_key(reader.read(), key, file)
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
