"""Reading a whole space as of one commit, while others go on committing."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Final

from quiesce import StoreError
from quiesce.backend import Backend, Query
from quiesce.plugin import RESULTS

Entries = dict[tuple[str, str], tuple[int, bytes]]
"""The version and bytes of each entry, by document and key."""

REQUIREMENTS: Final = "$space"
RESTORING: Final = "/$restoring"
"""A key of REQUIREMENTS. Runtimes refuse a space that has it."""

_TRIES: Final = 5
_BATCH: Final = 1000


def is_recomputed(document: str) -> bool:
    return document == RESULTS or document.startswith(("$observations/", "$partitions/"))


def pages(backend: Backend, document: str | None) -> Iterator[list[str]]:
    """A document's keys or, given None, the documents. A name may come twice."""
    page = backend.scan(document)
    yield page.names
    while page.next is not None:
        page = backend.scan(document, page.next)
        yield page.names


def addresses(backend: Backend) -> Iterator[tuple[str, str]]:
    """The document and key of every entry that cannot be recomputed."""
    for documents in pages(backend, None):
        for document in documents:
            if not is_recomputed(document):
                yield from ((document, key) for page in pages(backend, document) for key in page)


def snapshot(backend: Backend, advance: Callable[[int], object]) -> Entries:
    for _ in range(_TRIES):
        entries = _try_snapshot(backend, advance)
        if entries is not None:
            return entries
    raise StoreError(
        "The space changes faster than its log can be followed. Try at a quieter time, or raise "
        "log_commits and log_bytes in the writers' store URL."
    )


def _try_snapshot(backend: Backend, advance: Callable[[int], object]) -> Entries | None:
    """Load in batches, then lay over them what the log says has changed since the start.

    An entry that the log does not mention was the same throughout, so the scan found it.
    """
    cursor = backend.load(()).cursor
    loaded: Entries = {}
    changed: dict[tuple[str, str], tuple[int, bytes | None]] = {}
    remaining = addresses(backend)
    while True:
        batch: dict[str, list[str]] = {}
        for document, key in islice(remaining, _BATCH):
            batch.setdefault(document, []).append(key)
        answer = backend.load([Query(document, keys) for document, keys in batch.items()])
        for document, found in zip(batch, answer.documents, strict=True):
            for key, (version, data) in found.entries.items():
                loaded[document, key] = version, data or b""
            advance(len(found.entries))
        # The log is bounded, so it is followed after every batch.
        records = () if answer.cursor == cursor else backend.changes(cursor)
        if records is None:
            return None
        for record in records:
            cursor = record.cursor
            for document, key, data in record.writes:
                if not is_recomputed(document):
                    changed[document, key] = cursor.sequence, data
        if not batch:
            break
    for address, (version, data) in changed.items():
        if data is None:
            loaded.pop(address, None)
        else:
            loaded[address] = version, data
    return loaded
