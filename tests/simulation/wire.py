"""One process's way to the store, and all that goes wrong on it."""

from contextlib import suppress
from functools import partial

from quiesce import ConflictError, StoreError
from quiesce.backend import Backend, ReplyLostError

# For each call, at a fault rate of 1.
_CHANCES = {"stall": 0.04, "refusal": 0.02, "outage": 0.002, "crash": 0.003}
_COMMIT_CHANCES = {"lost request": 0.05, "lost reply": 0.1, "late request": 0.05, "death": 0.015}


class Crash(BaseException):
    """The process has been killed. Nothing that it does from here on reaches the store."""


class Wire(Backend):
    def __init__(self, world, process):
        self._world = world
        self._process = process
        self._store = world.store
        self._down_until = 0.0
        self.dead = False
        self.failures = 0

    def commit(self, commit):
        world = self._world
        self._set_out()
        deliver = partial(self._deliver, commit, self._process.call)
        fault = world.fault(_COMMIT_CHANCES)
        if fault is None:
            return self._come_back(deliver)
        self.failures += 1
        if fault == "late request":
            world.in_flight.append(partial(_unheard, deliver))
        elif fault != "lost request":
            _unheard(deliver)
        self.dead = fault == "death"
        self._set_out(may_fail=False)
        raise ReplyLostError(f"Simulated: {fault}.")

    def load(self, queries):
        return self._call(self._store.load, queries)

    def scan(self, document, start=None, limit=1000):
        return self._call(self._store.scan, document, start, min(limit, 7))

    def changes(self, after):
        records = self._call(self._store.changes, after)
        self._world.happened["falling off the log"] += records is None
        return records

    def wait(self, after, timeout, stop):
        self._world.meanwhile()
        moved = self.load(()).cursor != after
        if not moved:
            self._world.time.sleep(timeout)
        return moved

    def acquire(self, lease, holder, seconds):
        return self._call(self._store.acquire, lease, holder, seconds)

    def release(self, lease, holder):
        return self._call(self._store.release, lease, holder)

    def holders(self, leases):
        return self._call(self._store.holders, leases)

    def close(self):
        self.dead = True

    def _deliver(self, commit, call):
        before = self._store.load(()).cursor
        sequence = self._store.commit(commit)
        if sequence > before.sequence:
            self._world.observe(self._world.audit.committed, commit, call)
        return sequence

    def _call(self, method, *arguments):
        self._set_out()
        return self._come_back(partial(method, *arguments))

    def _set_out(self, may_fail=True):
        world = self._world
        world.time.sleep(0.001)
        fault = None if self.dead else world.fault(_CHANCES)
        if self.dead or fault == "crash":
            self.dead = True
            raise Crash
        if fault == "stall":
            world.meanwhile()
        elif fault == "outage":
            self._down_until = world.time.now() + world.random.choice([0.01, 0.01, 1, 11])
        if may_fail and (fault == "refusal" or world.time.now() < self._down_until):
            self.failures += 1
            raise StoreError("Simulated: the store cannot be reached.")

    def _come_back(self, request):
        """An answer can be out of date by the time it arrives."""
        try:
            return request()
        finally:
            if self._world.fault({"stall": _CHANCES["stall"]}):
                self._world.meanwhile()


def _unheard(deliver):
    with suppress(ConflictError):
        deliver()
