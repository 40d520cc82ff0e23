"""Cells: addresses that can be read and written."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Final, Generic, NoReturn, TypeVar, overload

from quiesce._addresses import RESULTS, Address, Link, Path
from quiesce._documents import Document
from quiesce._engine import Engine
from quiesce._errors import InvalidValueError, MissingError, ReadOnlyError
from quiesce._frozen import FrozenList
from quiesce._handles import NodeHandle, Subscription
from quiesce._latest import latest_values
from quiesce._observe import view
from quiesce._schemas import Schema
from quiesce._values import (
    ABSENT,
    EMPTY,
    END,
    MAX_DEPTH,
    descend,
    freeze,
    is_scalar,
    key_problem,
    same,
)
from quiesce.scheduler.node import DEEP, PRESENCE, SHAPE, Node

if TYPE_CHECKING:
    from quiesce._declarations import Declarations

T = TypeVar("T")
D = TypeVar("D")
K = TypeVar("K")
V = TypeVar("V")

NO_DEFAULT: Final[Any] = ABSENT


class Shape:
    """What a cell knows beyond its address. A child's is worked out from its parent's."""

    __slots__ = ("annotation", "defaults", "schema", "stored")

    def __init__(
        self,
        annotation: Any,
        schema: Schema | None,
        defaults: tuple[tuple[int, Any], ...],
        stored: bool,
    ) -> None:
        # The type of the cell that it was reached from.
        self.annotation = annotation
        self.schema = schema
        # The document's default and those of fields on the way, each with the length of its path.
        self.defaults = defaults
        # Whether it reads a computation's stored result even if the code is here.
        self.stored = stored


BARE: Final = Shape(None, None, (), False)


class Cell(Link, Generic[T]):
    """A document id and a path. Get one from `rt.cell(id)`, and those beneath it by `cell[key]`."""

    def __init__(self, home: Declarations, document: Document, path: Path, shape: Shape) -> None:
        super().__init__(document.id, path)
        self._home = home
        self._engine: Engine = home.engine
        self._document = document
        self._shape = shape

    @overload
    def __getitem__(self: Cell[dict[K, V]], key: K) -> Cell[V]: ...
    @overload
    def __getitem__(self: Cell[Mapping[K, V]], key: K) -> Cell[V]: ...
    @overload
    def __getitem__(self: Cell[list[V]], key: int) -> Cell[V]: ...
    @overload
    def __getitem__(self: Cell[Sequence[V]], key: int) -> Cell[V]: ...
    @overload
    def __getitem__(self, key: Any) -> Cell[Any]: ...
    def __getitem__(self, key: Any) -> Cell[Any]:
        shape = self._shape
        schema = shape.schema
        step = key if schema is None else schema.key(key)
        if type(step) is not str or len(step) > 1024 or not step.isascii():
            step = self._checked(step)
        path = (*self._path, step)
        if len(path) > MAX_DEPTH:
            raise InvalidValueError(f"A path in {self._id!r} has more than {MAX_DEPTH} steps.")
        if schema is not None:
            default = schema.default(key)
            defaults = shape.defaults + (() if default is ABSENT else ((len(path), default),))
            shape = Shape(shape.annotation, schema.child(key), defaults, shape.stored)
        return Cell(self._home, self._document, path, shape)

    def _checked(self, step: Any) -> Any:
        if type(step) is int and -(1 << 63) <= step < 1 << 63:
            return step
        problem = key_problem(step)
        if problem is not None:
            raise InvalidValueError(f"A key of {self.address} {problem}")
        return str.__str__(step)

    # Reading

    @overload
    def get(self) -> T: ...
    @overload
    def get(self, default: D) -> T | D: ...
    def get(self, default: Any = NO_DEFAULT) -> Any:
        """The value. If it is absent: `default`, or else `MissingError`."""
        engine = self._engine
        value = self._see(DEEP) if engine.inside() else engine.read(self._see_all)
        return self._load(value, default)

    def _load(self, value: Any, default: Any) -> Any:
        if value is ABSENT:
            if default is NO_DEFAULT:
                raise MissingError(
                    f"{self.address} is absent. Use get(default), or give the cell a default."
                )
            return default
        schema = self._shape.schema
        if schema is None or type(value) is schema.exact:
            return value
        return schema.load(value, self.address)

    def exists(self) -> bool:
        """Whether anything is here. A default does not make its document exist."""
        return self._engine.read(partial(self._see, PRESENCE)) is not ABSENT

    def keys(self) -> list[Any]:
        """A dict's keys in sorted order, or a list's positions. It does not depend on values."""
        seen = self._engine.read(partial(self._see, SHAPE))
        if seen is ABSENT:
            raise MissingError(f"{self.address} is absent, so it has no keys. Give it a default.")
        if type(seen) is int:
            return list(range(seen))
        if type(seen) is not FrozenList:
            raise InvalidValueError(f"{self.address} is {seen}, so it has no keys.")
        schema = self._shape.schema
        return list(seen) if schema is None else schema.load_keys(seen, self.address)

    def _see_all(self) -> Any:
        return self._see(DEEP)

    def _see(self, depth: int) -> Any:
        seen = self._see_at(self._path, depth)
        if seen is not ABSENT:
            return seen
        path = self._path
        root = 1 if self._id == RESULTS else 0
        for length, default in self._shape.defaults:
            if (depth == PRESENCE and length == len(path)) or (
                length < len(path) and descend(default, path, length) is ABSENT
            ):
                continue
            if (length == len(path) or self._see_at(path[:length], PRESENCE) is ABSENT) and (
                length == root or self._see_at(path[: length - 1], PRESENCE) is not ABSENT
            ):
                return self._engine.reads.finish(view(descend(default, path, length), depth), depth)
        return ABSENT

    def _see_at(self, path: Path, depth: int) -> Any:
        reads = self._engine.reads
        if self._shape.stored:
            return reads.finish(reads.data(self._document, path, depth), depth)
        return reads.read(self._document, path, depth)

    def pull(self, timeout: float | None = None) -> T:
        """Like `get`, but first waits out every gate that holds the value back."""
        self._home.await_gates(self._document, self._path, timeout)
        return self.get()

    def sink(self, fn: Callable[[T], object], **options: Any) -> Subscription:
        """Call `fn` with the value, now and whenever it changes. Takes an effect's options."""
        self._home.check_function(fn, "sink")
        options.setdefault("name", f"sink({self.address})")
        return self._home.effect("main", lambda: fn(self.get()), **options)

    # Writing

    def set(self, value: T | Cell[Any]) -> None:
        """Store a value. A cell is stored as a link."""
        schema = self._shape.schema
        if schema is None or not schema.evolves:
            frozen = self._freeze(value, ABSENT)
            self._engine.write(lambda: self._write(self._path, frozen))
        else:
            self._engine.write(lambda: self._set(value))

    def _set(self, value: Any) -> None:
        schema = self._shape.schema
        evolves = schema is not None and schema.evolves
        old = self._engine.writes.peek(self._document, self._path) if evolves else ABSENT
        self._write(self._path, self._freeze(value, old))

    def _freeze(self, value: Any, old: Any) -> Any:
        schema = self._shape.schema
        if (schema is None or type(value) is schema.exact) and is_scalar(value):
            return value
        if schema is None:
            return freeze(value, self.address)
        return schema.dump(value, old, self.address)

    def _write(self, path: Path, value: Any) -> None:
        if self._id == RESULTS:
            raise ReadOnlyError(
                f"{self.address} is a computation's, and read-only. Write to the cells it reads."
            )
        writes, document = self._engine.writes, self._document
        for length, default in self._shape.defaults:
            if (
                length < len(path)
                and not (same(default, EMPTY) and type(path[length]) is str)
                and writes.is_absent(document, path[:length])
            ):
                writes.write(document, path[:length], default, False)
        writes.write(document, path, value)

    def update(self, fn: Callable[[T], T]) -> T:
        """Replace the value with `fn(value)` and return that. `fn` runs again on conflict."""
        self._home.check_function(fn, "update")

        def change() -> T:
            value = fn(self.get())
            self._set(value)
            return value

        return self._engine.transact(change)

    def append(self, value: Any) -> None:
        """Add to the end of a list, which is created if it is absent."""
        schema = self._shape.schema
        item = None if schema is None else schema.child(0)
        where = Address(self._id, (*self._path, -1))
        frozen = freeze(value, where) if item is None else item.dump(value, ABSENT, where)
        self._engine.write(lambda: self._write((*self._path, END), frozen))

    def delete(self) -> None:
        """Make it absent. Deleting what is absent does nothing."""
        self._engine.write(lambda: self._write(self._path, ABSENT))

    # For asyncio

    @overload
    async def aget(self) -> T: ...
    @overload
    async def aget(self, default: D) -> T | D: ...
    async def aget(self, default: Any = NO_DEFAULT) -> Any:
        return await asyncio.to_thread(self.get, default)

    async def aset(self, value: T | Cell[Any]) -> None:
        await asyncio.to_thread(self.set, value)

    def changes(self, **options: Any) -> AsyncIterator[T]:
        """The current value, then later ones. A slow consumer gets only the latest."""
        options.setdefault("name", f"changes({self.address})")
        return latest_values(self.get, partial(self._home.effect, "main", **options), self._home)

    # As an object

    def _bare(self) -> Link:
        if self._shape is BARE and type(self) is Cell:
            return self
        return Cell(self._home, self._document, self._path, BARE)

    def _identity(self) -> object:
        shape = self._shape
        if shape is BARE:
            return self._id, self._path
        return self._id, self._path, shape.annotation, shape.defaults, shape.stored

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Link) and self.address == other.address

    def __hash__(self) -> int:
        return hash((self._id, self._path))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address}>"

    def __copy__(self) -> Cell[T]:
        return self

    def __deepcopy__(self, memo: object) -> Cell[T]:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Link, (self._id, self._path)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be iterated. Use cell.keys() or cell.get().")

    def __contains__(self, key: object) -> NoReturn:
        raise TypeError(f"`in` does not work on {self!r}. Use cell[key].exists() or cell.get().")

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} is neither true nor false. Use cell.get() or cell.exists().")

    if not TYPE_CHECKING:  # so that type checkers flag these too

        def __setitem__(self, key: object, value: object) -> NoReturn:
            raise TypeError(f"{self!r} takes no assignment. Use cell[key].set(value).")

        def __delitem__(self, key: object) -> NoReturn:
            raise TypeError(f"{self!r} takes no `del`. Use cell[key].delete().")


class Computed(Cell[T], NodeHandle):
    """A computation: a read-only cell whose value is its function's."""

    def __init__(self, home: Declarations, node: Node, shape: Shape) -> None:
        super().__init__(home, home.engine.registry.results, (node.key(),), shape)
        self._node = node

    def _see_at(self, path: Path, depth: int) -> Any:
        reads = self._engine.reads
        return reads.finish(reads.result(self._node, (), depth), depth)

    def _identity(self) -> object:
        return RESULTS, self._node.name, None if self._shape is BARE else self._shape.annotation

    def __repr__(self) -> str:
        return f"<Computed {self._node.name}>"
