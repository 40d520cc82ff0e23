"""`quiesce dump`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from quiesce import StoreError
from quiesce_plugins.cli._dump_file import check_replaceable, write_dump
from quiesce_plugins.cli._options import JsonOption, SpaceOption, StoreOption
from quiesce_plugins.cli._output import counted, print_json, progress_bar
from quiesce_plugins.cli._snapshot import REQUIREMENTS, RESTORING, Entries, snapshot
from quiesce_plugins.cli._stores import describe, open_existing


def dump(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write the dump.")],
    store: StoreOption = None,
    space: SpaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a whole space to a file, as of one commit. Others may go on writing."""
    check_replaceable(file)
    with open_existing(store, space) as runtime, progress_bar() as bar:
        task = bar.add_task("Reading", total=None)
        entries = snapshot(runtime.host.backend, partial(bar.advance, task))
    if (REQUIREMENTS, RESTORING) in entries:
        raise StoreError(f"The {describe(runtime)} is being restored. Dump it afterwards.")
    if not entries and file.exists() and file.stat().st_size:
        raise StoreError(
            f"The {describe(runtime)} is empty, so {file} was kept. Check --store and --space, "
            "or remove the file."
        )
    try:
        write_dump(file, entries)
    except OSError as error:
        raise StoreError(f"{file} cannot be written: {error.strerror}.") from None
    report("Dumped", entries, f"from {describe(runtime)} to {file}", as_json)


def report(verb: str, entries: Entries, route: str, as_json: bool) -> None:
    documents = len({document for document, _ in entries})
    if as_json:
        print_json({"documents": documents, "entries": len(entries)}, one_line=True)
    else:
        size = f"{counted(documents, 'document')} ({counted(len(entries), 'entry', 'entries')})"
        typer.echo(f"{verb} {size} {route}.")
