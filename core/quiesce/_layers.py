"""Layers: writes made in place, with what is needed to take them back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from quiesce._documents import Document, Entry
from quiesce._footprint import Footprint, Moved
from quiesce._values import ABSENT, ROWS, UNLOADED, same
from quiesce.scheduler.node import Memo, Node, Read


class Before:
    """What an entry showed before a change."""

    __slots__ = ("note", "value")

    def __init__(self, value: Any, note: Any) -> None:
        self.value = value
        self.note = note

    def matches(self, entry: Entry) -> bool:
        return same(self.value, entry.value) and same(self.note, entry.note)


def record_move(moved: Moved, entry: Entry, old: Before, value: Any, note: Any) -> None:
    """Add to `moved` that an entry went from `old` to this value and these annotations."""
    document = entry.document
    moved.entries.add(entry)
    moved.documents.add(document)
    renoted = not same(old.note, note)
    if renoted or (old.value is ROWS) != (value is ROWS):
        moved.reshaped.add(entry)
    if entry.key is None:
        if renoted or value is not ROWS or not (old.value is ABSENT or old.value is ROWS):
            moved.heads.add(entry)
    elif old.value is UNLOADED or (old.value is ABSENT) != (value is ABSENT):
        moved.key_sets.add(document)


class Ledger:
    """The parts of a transaction that most transactions do without."""

    def __init__(self) -> None:
        # What its writes depend on without having read it: a row changed in part, a dict replaced.
        self.entries: list[Entry] = []
        self.key_sets: list[Document] = []
        # Reads that computations made within it and have since dropped.
        self.dropped: list[Read] = []
        self.memos: dict[Node, Memo] = {}
        # Computations whose side writes or children it holds.
        self.writers: list[Node] = []
        self.leases: list[tuple[str, str]] = []
        self.on_commit: list[Callable[[], object]] = []

    def absorb(self, inner: Ledger, kept: bool) -> None:
        """Take over from a nested transaction. What a discarded one read still counts."""
        self.entries.extend(inner.entries)
        self.key_sets.extend(inner.key_sets)
        self.dropped.extend(inner.dropped)
        if kept:
            for node, memo in inner.memos.items():
                self.memos.setdefault(node, memo)
            self.writers.extend(inner.writers)
            self.leases.extend(inner.leases)
            self.on_commit.extend(inner.on_commit)


class Transaction:
    """One layer: an explicit transaction, a run's, or the overlay."""

    def __init__(self, parent: Transaction | None, node: Node | None, group: Any) -> None:
        self.parent = parent
        # The node whose run or event it is.
        self.node = node
        self.group = group
        # False for a run's own. An explicit one holds back the side writes made within it.
        self.explicit = True
        # Whether plugins are asked about it. They are not about a savepoint, or a wave.
        self.unit = True
        self.undo: dict[Entry, Before] = {}
        # The reads made in it outside any run.
        self.reads: list[Read] = []
        self.extras: Ledger | None = None
        # Where each write went, kept only while a plugin may ask.
        self.written: list[tuple[Document, tuple[Any, ...]]] | None = None
        # Whether the replica had caught up when it began.
        self.polled = True
        # The annotations for its node's result.
        self.note: Any = None
        # The public object that stands for it, once there is one.
        self.view: Any = None

    def ledger(self) -> Ledger:
        if self.extras is None:
            self.extras = Ledger()
        return self.extras

    def trace(self, footprint: Footprint) -> None:
        """Add what it rests on to a footprint."""
        reads = self.reads
        extras = self.extras
        if extras is not None:
            reads = reads + extras.dropped
            for writer in extras.writers:
                reads.extend(writer.reads)
            footprint.entries.update(extras.entries)
            footprint.key_sets.update(extras.key_sets)
        footprint.add_reads(reads)
        for entry in self.undo:
            footprint.add_write(entry)

    def record_moves(self, moved: Moved) -> None:
        for entry, old in self.undo.items():
            if not old.matches(entry):
                record_move(moved, entry, old, entry.value, entry.note)
