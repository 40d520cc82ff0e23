"""The options and arguments that several commands take."""

import re
from itertools import takewhile
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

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


class NegativeNumbersCommand(TyperCommand):
    """Takes `-5` for an argument, and still refuses an option that it does not know."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = {name for each in self.get_params(ctx) for name in each.opts + each.secondary_opts}
        ctx.ignore_unknown_options = all(
            not word.startswith("-") or word.partition("=")[0] in known or re.match(r"-\d", word)
            for word in takewhile("--".__ne__, args)
        )
        return super().parse_args(ctx, args)
