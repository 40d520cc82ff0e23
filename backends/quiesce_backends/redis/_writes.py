"""A commit's writes as one string, which Lua can take apart and the log keeps as it is."""

from collections.abc import Sequence
from struct import Struct
from typing import Final

from quiesce.backend import Write

_LENGTH: Final = Struct(">I")


def pack_writes(writes: Sequence[Write]) -> bytes:
    """Each is a document, a key and bytes, every one after its length; then 0 for a delete."""
    length = _LENGTH.pack
    parts: list[bytes] = []
    for document, key, value in writes:
        name, field, data = document.encode(), key.encode(), value or b""
        present = b"\0" if value is None else b"\1"
        parts += (length(len(name)), name, length(len(field)), field)
        parts += (length(len(data)), data, present)
    return b"".join(parts)


def unpack_writes(packed: bytes) -> list[Write]:
    writes: list[Write] = []
    end = 0

    def take() -> bytes:
        nonlocal end
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(packed, end)[0]
        return packed[start:end]

    while end < len(packed):
        document, key, value = take(), take(), take()
        writes.append((document.decode(), key.decode(), value if packed[end] else None))
        end += 1
    return writes
