"""A dump on disk: a first line, a MessagePack map, and the SHA-256 of those two."""

import os
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Final

import msgspec

from quiesce import InvalidValueError
from quiesce.backend import FORMAT
from quiesce_plugins.cli._snapshot import Entries

_FIRST_LINE: Final = b"quiesce dump\n"
_CHECKSUM_BYTES: Final = 32


class _Header(msgspec.Struct):
    format: int


class _Body(_Header):
    # Document, key, version and bytes.
    entries: list[tuple[str, str, int, bytes]]


def check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise InvalidValueError(f"There is no directory {path.parent} to write {path.name} in.")
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if _FIRST_LINE.startswith(file.read(len(_FIRST_LINE))):
                return
    raise InvalidValueError(f"{path} exists and is not a dump. Choose another name.")


def write_dump(path: Path, entries: Entries) -> None:
    """Afterwards the path holds the whole of the new dump, or whatever it held before."""
    body = _Body(FORMAT, sorted((*address, *entry) for address, entry in entries.items()))
    content = _FIRST_LINE + msgspec.msgpack.encode(body)
    path = path.resolve()
    descriptor, temporary = tempfile.mkstemp(".partial", ".quiesce-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.write(sha256(content).digest())
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    if os.name == "posix":
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def read_dump(path: Path) -> Entries:
    data = memoryview(path.read_bytes())
    if not _FIRST_LINE.startswith(data[: len(_FIRST_LINE)]):
        raise InvalidValueError(
            f"{path} is not a dump, or its start is damaged. Make one with `quiesce dump`."
        )
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if sha256(content).digest() != checksum:
        raise InvalidValueError(
            f"The dump {path} is damaged or cut off: its checksum is wrong. Use another copy."
        )
    content = content[len(_FIRST_LINE) :]
    try:
        found = msgspec.msgpack.decode(content, type=_Header).format
        if found > FORMAT:
            raise InvalidValueError(
                f"The dump {path} has format {found}, and this version of quiesce reads up to "
                f"format {FORMAT}. Upgrade quiesce."
            )
        entries = msgspec.msgpack.decode(content, type=_Body).entries
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidValueError(f"The dump {path} is damaged: {error}.") from None
    return {(document, key): (version, value) for document, key, version, value in entries}
