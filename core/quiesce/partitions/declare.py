"""Declaring a partitioned computation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from quiesce._access import BARE, Shape
from quiesce._cells import Cell, Computed
from quiesce._declarations import MAIN
from quiesce._errors import ConfigError
from quiesce._pieces import Piece
from quiesce._schemas import return_schema, schema_for
from quiesce.partitions.fold import Fold
from quiesce.partitions.keeping import Keeping
from quiesce.partitions.parts import Partitions
from quiesce.scheduler.node import COMPUTATION


def row_type(cell: Cell[Any]) -> Any:
    """Stands for the type of a dict's rows in an annotation, or is None if they are untyped."""
    schema = _checked(cell)._shape.schema
    return None if schema is None else schema.child("")


def return_type(fn: Callable[..., Any]) -> Any:
    """The same, for what a function is annotated to return."""
    return return_schema(fn)


def partitioned(
    source: Cell[Any],
    *,
    each: Callable[[Any, Any], Any] | None = None,
    fold: Callable[[], Fold] | None = None,
    keyed: bool = True,
    filters: bool = False,
    type: Any = None,
    code: Sequence[object],
    name: str | None = None,
    piece: Piece | None = None,
    version: object = None,
    publish: bool = False,
    **options: Any,
) -> Computed[Any]:
    """A computation over a dict, which pays only for the keys that change.

    `each(key, row)` runs with reads and an error of its own, and gives the key's value or, if it
    `filters`, ABSENT. The result is the dict of those values, or else what a `fold` makes of them:
    a dict if it is `keyed`. `type` is the result's. The fingerprint covers `code`, which lists the
    user's function, if any, first, and then whatever else decides the result.
    """
    home = _checked(source)._home
    engine = home.engine
    if callable(code[0]):
        home.check_function(code[0], "a keyed operator")
    schema = None if type is None else schema_for(type)
    identity = (source._identity(), *[part for part in code if not callable(part)])
    shape = BARE if schema is None else Shape(identity, schema, (), False)

    def declare() -> Computed[Any]:
        node = home.node(COMPUTATION, MAIN if piece is None else piece.name, code[0], name, options)
        if publish and node.anonymous:
            raise ConfigError("A collection is stored, and can publish, only if it has a name=.")
        partitions = node.partitions = Partitions(engine.reads, node, source, each, fold, keyed)
        partitions.code = [*code, (source,)]
        partitions.filters = filters
        partitions.schema = schema.child("") if schema is not None and keyed else schema
        if partitions.output is not None:
            node.output = partitions.output.document
            partitions.keeping = Keeping(partitions, engine.write_behind)
        node.fn = partitions.run
        node.version = version
        node.live = node.published = bool(publish)
        handle = node.handle = Computed[Any](home, node, shape)
        home.register(node)
        return handle

    return engine.call(declare, bool(publish))


def _checked(source: Cell[Any]) -> Cell[Any]:
    if not isinstance(source, Cell):
        raise ConfigError(
            f"A keyed operator takes a cell that holds a dict, not a {source.__class__.__name__}. "
            "Pass the cell itself, without get()."
        )
    return source
