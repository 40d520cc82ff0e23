"""This process's one handle on an LMDB directory, which all its backends there share."""

import os
import threading
from collections.abc import Callable
from typing import Final, TypeVar
from weakref import WeakValueDictionary

import lmdb
import msgspec

from quiesce import StoreError
from quiesce.backend import FORMAT

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_FORMAT_KEY: Final = b"\xfdformat"  # no space's keys start with this byte
_MAX_READERS: Final = 2046
_WRITES_BETWEEN_READER_CHECKS: Final = 256


class Environment:
    """Runs transactions one at a time, since the map can only be resized while none is open."""

    def __init__(self, path: str, map_size: int) -> None:
        self._path = path
        self._map_size = map_size
        self._sync = False
        self._users = 0
        self._writes = 0
        self._lock = threading.Lock()
        self._handle: lmdb.Environment | None = None
        # The data file that the handle has open. Its path may since have come to name another.
        self._file: os.stat_result | None = None
        # A handle from before a fork. It is unsafe to use, and must be closed before another opens.
        self._inherited: lmdb.Environment | None = None

    def join(self, sync: bool) -> None:
        """Count one more user. Commits are synced if any user has asked for that."""
        with self._lock:
            if (sync and not self._sync) or self._replaced():
                self._close()
            self._sync = self._sync or sync
            self._users += 1
        try:
            if not self.run(self._has_format, None):
                self.run(self._record_format, None, write=True)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._close()
                self._sync = False

    def run(
        self,
        body: Callable[[lmdb.Transaction, Argument], Result],
        argument: Argument,
        write: bool = False,
    ) -> Result:
        """Call `body` in a transaction, and again if the map had to grow."""
        with self._lock:
            try:
                while True:
                    handle = self._handle or self._open()
                    try:
                        if write:
                            self._writes += 1
                            if not self._writes % _WRITES_BETWEEN_READER_CHECKS:
                                handle.reader_check()  # a killed reader pins old pages
                        with handle.begin(None, None, write) as transaction:
                            return body(transaction, argument)
                    except lmdb.MapFullError:
                        handle.set_mapsize(2 * handle.info()["map_size"])
                    except lmdb.MapResizedError:
                        handle.set_mapsize(0)  # adopts the size that another process chose
                    except lmdb.ReadersFullError:
                        if not handle.reader_check():
                            raise
            except (lmdb.Error, OSError) as error:
                raise StoreError(
                    f"The LMDB store at {self._path} failed: {error}. "
                    "Check that it is a writable directory on a disk that is not full."
                ) from error
            except msgspec.DecodeError as error:
                raise StoreError(
                    f"The LMDB store at {self._path} is damaged: {error}. Restore it from a backup."
                ) from error

    def before_fork(self) -> None:
        """Closing a handle waits for its transactions, and in a child those would never end."""
        self._lock.acquire()

    def after_fork(self, child: bool) -> None:
        if child and self._handle is not None:
            self._inherited, self._handle = self._handle, None
        self._lock.release()

    def _replaced(self) -> bool:
        try:
            return self._file is not None and not os.path.samestat(self._file, self._stat())
        except OSError:
            return True

    def _stat(self) -> os.stat_result:
        return os.stat(os.path.join(self._path, "data.mdb"))

    def _open(self) -> lmdb.Environment:
        if not self._users:
            raise StoreError(f"The LMDB store at {self._path} is closed.")
        self._close()
        os.makedirs(self._path, exist_ok=True)
        self._handle = lmdb.open(
            self._path, map_size=self._map_size, sync=self._sync, max_readers=_MAX_READERS
        )
        self._file = self._stat()
        self._handle.reader_check()
        return self._handle

    def _close(self) -> None:
        for handle in (self._handle, self._inherited):
            if handle is not None:
                handle.close()
        self._handle = self._inherited = self._file = None

    def _has_format(self, transaction: lmdb.Transaction, _: None) -> bool:
        stored = transaction.get(_FORMAT_KEY)
        if stored is None:
            if transaction.cursor().first():
                raise StoreError(
                    f"{self._path} holds another program's LMDB database. Choose another directory."
                )
            return False
        found = msgspec.msgpack.decode(stored, type=int)
        if found > FORMAT:
            raise StoreError(
                f"The LMDB store at {self._path} has format {found}, and this version of quiesce "
                f"reads up to format {FORMAT}. Upgrade quiesce."
            )
        return True

    def _record_format(self, transaction: lmdb.Transaction, _: None) -> None:
        if not self._has_format(transaction, None):
            transaction.put(_FORMAT_KEY, msgspec.msgpack.encode(FORMAT))


_environments: Final[WeakValueDictionary[str, Environment]] = WeakValueDictionary()
_environments_lock: Final = threading.Lock()
_held_for_fork: Final[list[Environment]] = []


def join_environment(path: str, sync: bool, map_size: int) -> Environment:
    """LMDB forbids opening a directory twice in one process, so share what is open."""
    path = os.path.realpath(path)
    with _environments_lock:
        environment = _environments.setdefault(path, Environment(path, map_size))
    environment.join(sync)
    return environment


def _before_fork() -> None:
    _environments_lock.acquire()
    for environment in list(_environments.values()):
        environment.before_fork()
        _held_for_fork.append(environment)


def _after_fork(child: bool) -> None:
    while _held_for_fork:
        _held_for_fork.pop().after_fork(child)
    _environments_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
