"""The options and arguments that several commands take."""

from typing import Annotated

import typer

StoreOption = Annotated[
    str | None,
    typer.Option("--store", metavar="STORE", help="A path or a URL. By default, as configured."),
]
SpaceOption = Annotated[
    str | None,
    typer.Option("--space", metavar="SPACE", help="A space in it. By default, as configured."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
AppArgument = Annotated[
    str, typer.Argument(metavar="APP", help="A file or module[:name] that holds a runtime.")
]
