"""Spells values as bytes, setting aside as *parts* the objects that have digests of their own."""

import marshal
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

# By identity: each part's number, in order of first mention, and the part.
Parts = dict[int, tuple[int, Any]]

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
# The last marshal format in which sharing and interning leave no trace. Each value ends itself.
_FORMAT = 2
_LARGE = 64
_MOST_SNAPSHOTS = 64


def spell(values: Iterable[Any], text: list[bytes], parts: Parts, identity: bool = False) -> None:
    """Appends to `text` and `parts`. Different values are never spelled alike."""
    for value in values:
        kind: type = type(value)
        if kind in ATOMS and not (kind in (str, bytes) and len(value) > 4096):
            text.append(marshal.dumps(value, _FORMAT))
        elif identity and kind is tuple:
            text.append(b"\x01")
            spell(value, text, parts, True)
            text.append(b"\x02")
        elif _has_identity(kind):
            text.append(b"\x03")
            plain = value._identity()
            try:
                text.append(marshal.dumps(plain, _FORMAT))
            except ValueError:  # it has types or frozen values in it
                spell((plain,), text, parts, True)
        else:
            text.append(b"\x04%d;" % parts.setdefault(id(value), (len(parts), value))[0])


@lru_cache(maxsize=4096)
def _has_identity(kind: type) -> bool:
    return callable(getattr(kind, "_identity", None))


class Spelling(NamedTuple):
    digest: bytes
    parts: list[Any]


def spelling(values: Sequence[Any]) -> Spelling:
    text: list[bytes] = []
    parts: Parts = {}
    spell(values, text, parts)
    digest = blake2b(b"".join(text), digest_size=16).digest()
    return Spelling(digest, [part for _, part in parts.values()])


class Snapshots:
    """Spellings of large containers, good for as long as these hold the very same objects.

    A program that gets its computations one call at a time forgets all digests between the calls.
    Comparing a list with its snapshot is many times cheaper than spelling it again.
    """

    def __init__(self) -> None:
        self._taken: dict[int, tuple[list[Any], Spelling]] = {}

    def spelling(self, container: object, values: list[Any]) -> Spelling:
        if len(values) < _LARGE:
            return spelling(values)
        taken = self._taken.pop(id(container), None)
        if not (
            taken and len(taken[0]) == len(values) and all(map(operator.is_, taken[0], values))
        ):
            taken = values, spelling(values)
        self._taken[id(container)] = taken
        if len(self._taken) > _MOST_SNAPSHOTS:
            del self._taken[next(iter(self._taken))]
        return taken[1]
