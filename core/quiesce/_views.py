"""A transaction, as plugins see it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any, Final

from quiesce._addresses import RESULTS, Address, Path
from quiesce._codec import HEAD_KEY
from quiesce._engine import Engine
from quiesce._handles import NodeHandle
from quiesce._layers import Transaction as Layer
from quiesce._leases import Lease
from quiesce._transactions import run_reads
from quiesce._values import END
from quiesce._writes import amend
from quiesce.scheduler.node import COMPUTATION, DEEP, STALE, WAITING, Read

_HIDDEN: Final = "..."
# After a run has read more annotated texts than this, all its keys are hidden.
_MOST_TEXTS: Final = 200

Met = tuple[str, Path, bool]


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

    def annotations(self, plugin: str) -> set[Met]:
        """A plugin's data on each head, row or result that the read lay in or over.

        Each comes with the read's path from there on, and with whether the read was deep.
        """
        return _met([self._read], plugin)


def _met(reads: list[Read], plugin: str) -> set[Met]:
    found: set[Met] = set()
    # Reads of a whole document share their notes, which are worth going through only once.
    wholes: set[int] = set()
    for read in reads:
        notes = read.note
        if notes is None:
            continue
        path, deep = read.path, read.depth == DEEP
        if read.document is None:
            if plugin in notes:
                found.add((notes[plugin], path, deep))
            continue
        if deep and not path:
            if id(notes) in wholes:
                continue
            wholes.add(id(notes))
        for key, note in notes.items():
            if plugin in note:
                found.add((note[plugin], path if key == HEAD_KEY else path[1:], deep))
    return found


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
        """The reads whose changes caused this run, with the annotations that they have now.

        They are kept only while a plugin implements `quiesce_cfc_probe`.
        """
        node = self._layer.node
        return [] if node is None else [Reading(read) for read in node.triggers or []]

    def annotations(self, plugin: str) -> set[Met]:
        """`Reading.annotations` of all its reads and triggers."""
        layer = self._layer
        reads = run_reads(layer) + layer.reads
        if layer.node is not None and layer.node.triggers:
            reads += layer.node.triggers
        return _met(reads, plugin)

    def show(self, reading: Reading) -> str:
        """A read's address for a message, without keys taken from annotated values before it."""
        reads = run_reads(self._layer) + self._layer.reads
        earlier = takewhile(lambda read: read is not reading._read, reads)
        return shown([*earlier, reading._read])[-1]

    @property
    def writes(self) -> list[Address]:
        """Where it has written, in order, with links followed. An append is at its list's end."""
        written = self._layer.written
        if written is None:
            return []
        return [
            Address(document.id, (*path[:-1], -1) if path and path[-1] is END else path)
            for document, path in written
        ]

    @property
    def deletes(self) -> list[Address]:
        """Those of its writes that made something absent."""
        extras = self._layer.extras
        return [] if extras is None else [Address(each.id, path) for each, path in extras.deleted]

    @property
    def failed(self) -> bool:
        """Whether it is the run of a computation that has raised."""
        return self._layer.failed

    def annotate_result(self, plugin: str, data: str | None) -> None:
        """Annotate the value or the error of the computation that is running."""
        self._layer.note = _amended(self._layer.note, plugin, data)

    def renew_side_writes(self) -> None:
        """Bring up to date the computations whose side writes it holds.

        They ran before `quiesce_cfc_prepare`, so on writes that had no annotations yet.
        """
        extras = self._layer.extras
        if extras is None:
            return
        settler = self._engine.reads.settler
        for node in dict.fromkeys(extras.writers):
            self._engine.transactions.dispatch()
            if (
                node.kind is COMPUTATION
                and node.status in (WAITING, STALE)
                and settler.wanted(node)
            ):
                settler.settle(node, False)

    def require(self, lease: Lease) -> None:
        """Commit only if the lease is still held. Otherwise the commit raises `LeaseLostError`."""
        self._engine.transactions.current().ledger().leases.append((lease.name, lease._holder))

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Call this once the store has committed what is open now, before any node runs."""
        self._engine.transactions.current().ledger().on_commit.append(callback)


def _amended(note: Any, plugin: str, data: str | None) -> Any:
    return _only(plugin, data) if note is None else amend(note, plugin, data)


@lru_cache(maxsize=1024)
def _only(plugin: str, data: str | None) -> Any:
    """Shared, so that equal annotations take no room and compare by identity."""
    return amend(None, plugin, data)


def shown(reads: list[Read]) -> list[str]:
    """Each read's address as text, hiding keys that come from annotated values read before it."""
    texts: set[str] = set()
    keys: set[str] = set()
    addresses: list[str] = []

    def hidden(step: Any) -> bool:
        text = str(step).casefold()
        if text in texts or text in keys or len(texts) > _MOST_TEXTS:
            return True
        return any(len(part) > 2 and part in text for part in texts)

    for read in reads:
        name, path = read.address()
        if texts or keys:
            start = 1 if name == RESULTS else 0
            path = (*path[:start], *[_HIDDEN if hidden(step) else step for step in path[start:]])
            name = _HIDDEN if name != RESULTS and _quotes(name, texts) else name
        addresses.append(str(Address(name, path)))
        if read.depth == DEEP and read.note and any(read.note.values()):
            _gather(read.seen, texts, keys)
    return addresses


def _quotes(name: str, texts: set[str]) -> bool:
    text = name.casefold()
    return text in texts or any(
        len(part) > 2 and part in text for part in islice(texts, _MOST_TEXTS)
    )


def _gather(value: Any, texts: set[str], keys: set[str]) -> None:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            keys.update(key.casefold() for key in value)
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)
        elif isinstance(value, str | int | float):
            texts.add(str(value).casefold())


def view_of(engine: Engine, layer: Layer) -> Transaction:
    if layer.view is None:
        layer.view = Transaction(engine, layer)
    view: Transaction = layer.view
    return view
