"""Which annotations some reads met, and which a node was born under."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from quiesce._addresses import Path
from quiesce._codec import HEAD_KEY
from quiesce.scheduler.node import BUSY, DEEP, FEED, PRESENCE, SHAPE, Node, Read

Met = tuple[str, Path, str]
"""A plugin's data on a head, row or result, a read's path from there on, and the read's reach."""

_REACH: Final = {DEEP: "value", SHAPE: "keys", PRESENCE: "presence", FEED: "rows"}
_MOST_PARENTS: Final = 64


def met(reads: list[Read], plugin: str, found: set[Met]) -> set[Met]:
    """Add what these reads met to `found`, and return that."""
    # Reads of a whole document share their notes, which are worth going through only once.
    wholes: set[int] | None = None
    for read in reads:
        notes = read.note
        if notes is None:
            continue
        path, reach = read.path, _REACH[read.depth]
        if read.document is None:
            if plugin in notes:
                found.add((notes[plugin], path, reach))
            continue
        if not path and len(notes) > 1:
            if wholes is None:
                wholes = set()
            elif id(notes) in wholes:
                continue
            wholes.add(id(notes))
        for key, note in notes.items():
            if plugin in note:
                found.add((note[plugin], path if key == HEAD_KEY else path[1:], reach))
    return found


def triggers_of(node: Node) -> list[Read]:
    """A partitioned computation's keys have their own. Its reads at a resume are all of theirs."""
    return [] if node.triggers is None or node.partitions is not None else node.triggers


def basis_of(node: Node) -> list[Any]:
    """What settles the annotations that a run met, unless it is a child's or a key's."""
    found: list[Any] = []
    last: Read | None = None
    for read in node.reads[: node.position] + (node.triggers or []):
        if read.note is not None and (
            last is None
            or read.note is not last.note
            or read.depth != last.depth
            or read.path != last.path
        ):
            found.append((read.note, read.path, read.depth))
            last = read
    return found


def parent_of(node: Node) -> Node | None:
    parent: Node | None = node.parent if node.part is None else node.part.owner.node.parent
    return parent


def has_met_any(node: Node) -> bool:
    """Whether it has read annotated data, or may have captured some from an ancestor."""
    each: Node | None = node
    while each is not None:
        if any(read.note is not None for read in each.reads):
            return True
        each = parent_of(each)
    return False


class Provenance:
    def __init__(self) -> None:
        # For each plugin that has asked, whether something met must stay out of diagnostics.
        self.withheld: dict[str, Callable[[Met], bool]] = {}
        # For a parent's visit: how many of its reads have been gone through, and what they met.
        self._parents: dict[tuple[int, str], tuple[int, set[Met]]] = {}

    def inherited(self, node: Node, plugin: str) -> set[Met]:
        """What a node's ancestors have met, since its function may have captured their values."""
        found: set[Met] = set()
        parent = parent_of(node)
        while parent is not None:
            key = parent.visit, plugin
            done, known = self._parents.get(key) or (0, set())
            count = parent.position if parent.status == BUSY else len(parent.reads)
            if count > done:
                if len(self._parents) > _MOST_PARENTS:
                    self._parents.clear()
                self._parents[key] = count, met(parent.reads[done:count], plugin, known)
            found |= known
            parent = parent_of(parent)
        return found
