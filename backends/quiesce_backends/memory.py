"""A store in this process's memory: private as `memory://`, shared by name as `memory://name`."""

import os
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Final
from urllib.parse import parse_qsl
from weakref import WeakSet

from quiesce import ConflictError, LeaseLostError
from quiesce.backend import Backend, Commit, Cursor, Loaded, Page, Query, Record, Snapshot
from quiesce_backends._options import LogOptions, parse_options

__all__ = ["MemoryBackend"]

_STOP_CHECK_SECONDS: Final = 0.025


class _Document:
    def __init__(self) -> None:
        self.version = 0
        self.keys_version = 0
        self.entries: dict[str, tuple[int, bytes]] = {}


_ABSENT: Final = _Document()


class _Log:
    """The latest commits, oldest first."""

    def __init__(self) -> None:
        self.records: deque[Record] = deque()
        self.sizes: deque[int] = deque()
        self.size = 0
        # The cursor just before the oldest record.
        self.floor = Cursor(0, b"")

    def append(self, record: Record, bounds: LogOptions) -> None:
        size = 0
        for document, key, value in record.writes:
            size += len(document) + len(key) + (0 if value is None else len(value))
        self.records.append(record)
        self.sizes.append(size)
        self.size += size
        while len(self.records) > 1 and (
            len(self.records) > bounds.log_commits or self.size > bounds.log_bytes
        ):
            self.floor = self.records.popleft().cursor
            self.size -= self.sizes.popleft()

    def since(self, after: Cursor) -> list[Record] | None:
        if after == self.floor:
            return list(self.records)
        newer = self.floor.sequence + len(self.records) - after.sequence
        if not 0 <= newer < len(self.records):
            return None
        records = list(islice(reversed(self.records), newer + 1))
        if records.pop().cursor != after:
            return None
        records.reverse()
        return records


class _Space:
    """Everything that a space holds. The lock guards all of it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.committed = threading.Condition(self.lock)
        self.waiters = 0
        self.sequence = 0
        self.token = b""
        self.documents: dict[str, _Document] = {}
        self.log = _Log()
        # The holder of each lease, and when it expires on the monotonic clock.
        self.leases: dict[str, tuple[str, float]] = {}
        self.next_sweep = 0.0
        # The sorted names of each scan in progress, so that a page does not cost a sort.
        self.listings: dict[str | None, list[str]] = {}

    def is_at(self, cursor: Cursor) -> bool:
        return cursor.sequence == self.sequence and cursor.token == self.token

    def holder(self, lease: str) -> str | None:
        held = self.leases.get(lease)
        return held[0] if held is not None and held[1] > time.monotonic() else None

    def check(self, commit: Commit) -> None:
        for lease, holder in commit.leases:
            if self.holder(lease) != holder:
                raise LeaseLostError(f"The lease {lease!r} is no longer held by {holder!r}.")
        if commit.exclusive and not self.is_at(commit.after):
            raise ConflictError("Another commit came first.")
        documents = self.documents
        for name, key, version in commit.entries:
            entry = documents.get(name, _ABSENT).entries.get(key)
            if (0 if entry is None else entry[0]) != version:
                raise ConflictError(f"Another commit changed {name!r} at {key!r}.")
        for name, version in commit.key_sets:
            if documents.get(name, _ABSENT).keys_version != version:
                raise ConflictError(f"Another commit changed the keys of {name!r}.")
        for name, version in commit.documents:
            if documents.get(name, _ABSENT).version != version:
                raise ConflictError(f"Another commit changed {name!r}.")

    def apply(self, commit: Commit) -> int:
        sequence = self.sequence + 1
        documents = self.documents
        for name, key, value in commit.writes:
            document = documents.get(name)
            if value is not None:
                if document is None:
                    document = documents[name] = _Document()
                if key not in document.entries:
                    document.keys_version = sequence
                document.entries[key] = (sequence, value)
                document.version = sequence
            elif document is not None and key in document.entries:
                del document.entries[key]
                document.version = document.keys_version = sequence
                if not document.entries:
                    del documents[name]
        self.sequence = sequence
        self.token = commit.token
        return sequence

    def answer(self, query: Query) -> Loaded:
        document = self.documents.get(query.document, _ABSENT)
        stored = document.entries
        entries: dict[str, tuple[int, bytes | None]] = {}
        for key in stored if query.keys is None else query.keys:
            entry = stored.get(key)
            if entry is not None:
                entries[key] = entry if query.values else (entry[0], None)
        return Loaded(document.version, document.keys_version, entries)


_named: Final[dict[tuple[str, str], _Space]] = {}
_spaces: Final[WeakSet[_Space]] = WeakSet()


def _replace_locks() -> None:
    """A forked child has none of the threads that held or waited on the locks."""
    for space in _spaces:
        space.lock = threading.Lock()
        space.committed = threading.Condition(space.lock)
        space.waiters = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_locks)


class MemoryBackend(Backend):
    """A named store lasts as long as the process. A private one has no followers, so no log."""

    def __init__(self, url: str, space: str) -> None:
        store, _, query = url.partition("?")
        name = store.partition("://")[2]
        options = dict(parse_qsl(query, keep_blank_values=True))
        self._bounds = parse_options(options, LogOptions, store)
        self.private = not name
        self._space = _named.setdefault((name, space), _Space()) if name else _Space()
        _spaces.add(self._space)

    def commit(self, commit: Commit) -> int:
        space = self._space
        with space.lock:
            if not self.private and not space.is_at(commit.after):
                records = space.log.since(commit.after)
                if records is None:
                    raise ConflictError("The log does not reach back to this transaction's start.")
                for record in records:
                    if record.cursor.token == commit.token:
                        return record.cursor.sequence
            space.check(commit)
            sequence = space.apply(commit)
            if not self.private:
                record = Record(Cursor(sequence, commit.token), list(commit.writes))
                space.log.append(record, self._bounds)
            if space.waiters:
                space.committed.notify_all()
            return sequence

    def load(self, queries: Sequence[Query]) -> Snapshot:
        space = self._space
        with space.lock:
            cursor = Cursor(space.sequence, space.token)
            return Snapshot(cursor, [space.answer(query) for query in queries])

    def scan(self, document: str | None, start: bytes | None = None, limit: int = 1000) -> Page:
        space = self._space
        with space.lock:
            present = (
                space.documents
                if document is None
                else space.documents.get(document, _ABSENT).entries
            )
            listing = space.listings.pop(document, None)
            if listing is None or start is None:
                listing = sorted(present)
            first = 0 if start is None else bisect_right(listing, start.decode())
            end = first + limit
            names = [name for name in listing[first:end] if name in present]
            if end >= len(listing):
                return Page(names, None)
            space.listings[document] = listing
            return Page(names, listing[end - 1].encode())

    def changes(self, after: Cursor) -> Sequence[Record] | None:
        space = self._space
        with space.lock:
            if space.is_at(after):
                return ()
            return None if self.private else space.log.since(after)

    def wait(self, after: Cursor, timeout: float, stop: threading.Event) -> bool:
        space = self._space
        deadline = time.monotonic() + timeout
        with space.lock:
            space.waiters += 1
            try:
                while space.is_at(after):
                    left = deadline - time.monotonic()
                    if left <= 0 or stop.is_set():
                        return False
                    space.committed.wait(min(left, _STOP_CHECK_SECONDS))
                return True
            finally:
                space.waiters -= 1

    def acquire(self, lease: str, holder: str, seconds: float) -> bool:
        space = self._space
        with space.lock:
            now = time.monotonic()
            if now >= space.next_sweep:
                space.leases = {name: held for name, held in space.leases.items() if held[1] > now}
                space.next_sweep = now + 1
            if space.holder(lease) not in (None, holder):
                return False
            space.leases[lease] = (holder, now + seconds)
            return True

    def release(self, lease: str, holder: str) -> None:
        space = self._space
        with space.lock:
            if space.holder(lease) == holder:
                del space.leases[lease]

    def holders(self, leases: Sequence[str]) -> list[str | None]:
        space = self._space
        with space.lock:
            return [space.holder(lease) for lease in leases]

    def close(self) -> None:
        """There is nothing to let go of."""
