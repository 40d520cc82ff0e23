"""A transaction, as plugins see it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from quiesce._addresses import RESULTS, Address
from quiesce._codec import HEAD_KEY
from quiesce._engine import Engine
from quiesce._handles import NodeHandle
from quiesce._layers import Transaction as Layer
from quiesce._leases import Lease
from quiesce._transactions import run_reads
from quiesce._values import freeze
from quiesce._writes import amend, without_end
from quiesce.scheduler.node import DEEP, Read


class Reading:
    """One read, with the annotations that it met."""

    __slots__ = ("_read",)

    def __init__(self, read: Read) -> None:
        self._read = read

    @property
    def address(self) -> Address:
        return self._read.address()

    @property
    def deep(self) -> bool:
        """False for a read of keys or of existence."""
        return self._read.depth == DEEP

    @property
    def annotated(self) -> bool:
        """False if no plugin has annotations here, which is quick to ask."""
        return self._read.note is not None

    def annotations(self, plugin: str) -> list[tuple[Address, Any]]:
        """A plugin's data on each head, row or result that the read lay in or over."""
        read = self._read
        if read.note is None:
            return []
        name, path = read.address()
        if read.document is None:
            notes = [(Address(name, path[:1]), read.note)]
        else:
            root = path[:1] if read.document.producer is not None else ()
            notes = [
                (Address(name, root if key == HEAD_KEY else (*root, key[1:])), note)
                for key, note in read.note.items()
            ]
        return [(where, note[plugin]) for where, note in notes if plugin in note]


class Transaction:
    """Valid while it is open, and only on the thread that has it open."""

    def __init__(self, engine: Engine, layer: Layer) -> None:
        self._engine = engine
        self._layer = layer
        self.state: dict[str, Any] = {}
        """Plugins' scratch space, by plugin name."""

    @property
    def source_action(self) -> NodeHandle | None:
        """The node whose run or event this is."""
        node = self._layer.node
        handle: NodeHandle | None = None if node is None else node.handle
        return handle

    @property
    def change_group(self) -> Any:
        return self._layer.group

    @property
    def speculative(self) -> bool:
        """Whether its writes go into the overlay, and never to the store."""
        return self._layer.speculative

    @property
    def reads(self) -> list[Reading]:
        """What it has read, in order. Each hop of a link is a read."""
        return [Reading(read) for read in run_reads(self._layer) + self._layer.reads]

    @property
    def last_read(self) -> Reading:
        """The read that `quiesce_cfc_read` is being asked about."""
        assert self._engine.reads.last is not None
        return Reading(self._engine.reads.last)

    @property
    def triggers(self) -> list[Reading]:
        """The reads whose changes caused this run, as they were and as they are.

        They are kept only while a plugin implements `quiesce_cfc_probe`.
        """
        node = self._layer.node
        return [] if node is None else [Reading(read) for read in node.triggers or []]

    @property
    def writes(self) -> list[Address]:
        """Where it has written, in order, with links followed. An append is at its list's end."""
        written = self._layer.written or []
        return [
            Address(document.id, path if path == without_end(path) else (*path[:-1], -1))
            for document, path in written
        ]

    def annotate_result(self, plugin: str, data: Any) -> None:
        """Annotate the value or the error of the computation that is running."""
        frozen = None if data is None else freeze(data, Address(RESULTS))
        self._layer.note = amend(self._layer.note, plugin, frozen)

    def require(self, lease: Lease) -> None:
        """Commit only if the lease is still held. Otherwise the commit raises `LeaseLostError`."""
        self._engine.transactions.current().ledger().leases.append((lease.name, lease._holder))

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Call this once the store has committed what is open now, before any node runs."""
        self._engine.transactions.current().ledger().on_commit.append(callback)


def view_of(engine: Engine, layer: Layer) -> Transaction:
    if layer.view is None:
        layer.view = Transaction(engine, layer)
    view: Transaction = layer.view
    return view
