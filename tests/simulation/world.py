"""Several processes on one store, taking turns on one thread as a seed decides.

A process that stalls in a call to the store lets the others act from within that call.
"""

import random
from collections import Counter
from contextlib import suppress
from contextvars import Context
from functools import partial
from importlib.metadata import entry_points

from tests.simulation import plain
from tests.simulation.audit import Audit
from tests.simulation.process import Process
from tests.simulation.shop import STREAMS
from tests.simulation.wire import Crash

import quiesce
from quiesce import StoreError

_ROLES = ("server", "server", "client", "client", "reader")
_DAY = 86_400.0
_COMPUTATIONS = sorted(plain.derive(plain.OPENING))


class Time:
    """Stands in for the runtimes' clock, and for `time.monotonic` and `time.sleep`."""

    def __init__(self):
        self._now = 1000.0

    def now(self):
        return self._now

    def sleep(self, seconds):
        self._now += max(seconds, 1e-6)


class World:
    def __init__(self, url, seed, time):
        self.random = random.Random(seed)
        self.time = time
        self.fault_rate = self.random.choice([0.3, 1, 1, 2])
        self.retention = self.random.choice([0.5, _DAY])
        scheme = url.partition(":")[0]
        url += f"?log_commits={self.random.choice([3, 12, 10_000])}"
        url += "&sync=false" if scheme == "lmdb" else ""
        space = f"seed {seed}"
        self.store = entry_points(group="quiesce.backends")[scheme].load()(url, space)
        self._auditor = quiesce.open(url, space=space, clock=time, serve=False)
        self.audit = Audit(self._auditor)
        self.happened = Counter()
        # Commits that their senders have given up on, and that may still arrive.
        self.in_flight = []
        # What checks have found in places where the runtime would catch an exception.
        self.failures = []
        self.trace = []
        # Every event that a process has tried to send.
        self.sent = []
        self._processes = [None] * len(_ROLES)
        self._busy = []

    def close(self):
        for process in filter(None, self._processes):
            process.wire.dead = True
            process.end()
        self._auditor.close()
        self.store.close()

    def fault(self, chances):
        for name, chance in chances.items():
            if self.random.random() < chance * self.fault_rate:
                self.happened[name] += 1
                self._note(f"({name})")
                return name
        return None

    def observe(self, check, *arguments):
        """Call something from within a runtime, as if from outside it."""
        try:
            Context().run(check, *arguments)
        except Exception as failure:
            self._note(f"FAILED: {failure!r}"[:200])
            self.failures.append(failure)

    def meanwhile(self):
        if len(self._busy) < 3 and self.fault_rate:
            for _ in range(self.random.choice([1, 1, 2, 4])):
                self.observe(self.step)

    def run(self, steps):
        while self.happened["step"] < steps:
            self.step()
            self._raise_failures()
        self._converge()

    def step(self):
        self.happened["step"] += 1
        if self.in_flight and self.random.random() < 0.3:
            self._note("a late request arrives")
            self.in_flight.pop(self.random.randrange(len(self.in_flight)))()
        slot = self.random.choice([each for each in range(len(_ROLES)) if each not in self._busy])
        self._busy.append(slot)
        try:
            if self._processes[slot] is None:
                self._start(slot)
            else:
                self._act(slot)
        finally:
            self._busy.pop()

    def _start(self, slot):
        self._note("start")
        process = Process(self, _ROLES[slot])
        try:
            process.start()
            self._processes[slot] = process
        except (Crash, StoreError):
            process.wire.dead = True
            process.end()

    def _act(self, slot):
        process = self._processes[slot]
        action = self._choose(process)
        self._note(f"{action.func.__name__}{action.args}")
        failures = process.wire.failures
        try:
            with suppress(Crash, TimeoutError):
                action()
        except StoreError as error:
            self._note(f"-> {error!r}")
            if process.wire.failures == failures:
                raise
        if process.wire.dead:
            process.end()
            self._processes[slot] = None

    def _choose(self, process):
        choice = self.random.choice
        name = f"{self.happened['step']:04}"
        sku, customer, stream = choice(plain.SKUS), choice(plain.CUSTOMERS), choice(STREAMS)
        stream = choice(["place", stream])
        payload = {"name": name, "sku": sku, "customer": customer, "qty": choice([0, 1, 1, 2, 3])}
        actions = {
            partial(process.send, stream, payload): 12,
            partial(process.perform, stream, payload): 5,
            partial(process.perform, "set_price", sku, self.random.randrange(1, 6)): 2,
            partial(process.perform, "raise_price", sku): 2,
            partial(process.perform, "set_email", customer, f"{name}@example.org"): 3,
            partial(process.perform, "protect", customer): 1,
            partial(process.perform, "read", choice(_COMPUTATIONS)): 4,
            partial(process.rt.idle, 1): 15 if process.role == "server" else 4,
            partial(process.end): 1.5,
        }
        if process.intents:
            actions[partial(process.await_event, choice(list(process.intents)), 0.1)] = 1
        if self.sent and self.retention == _DAY:
            actions[partial(process.send, *choice(self.sent[-4:]))] = 2
        return self.random.choices(list(actions), list(actions.values()))[0]

    def _converge(self):
        self._note("the faults stop")
        self.fault_rate = 0
        self.time.sleep(12)  # longer than any outage
        while self.in_flight:
            self.in_flight.pop()()
        for slot, process in enumerate(self._processes):
            if process is None:
                self._start(slot)
        self._settle()
        for slot, process in enumerate(self._processes):
            process.end()
            self._start(slot)
        self._settle()

    def _settle(self):
        for process in self._processes * 2:
            process.rt.idle(60)
        self._raise_failures()
        shop = self.audit.shop
        assert shop.queue == []
        assert self._auditor.result("published").get() == shop.read("report")
        for slot, process in enumerate(self._processes):
            self._note(f"checking {slot}")
            process.check_converged()
        self._raise_failures()

    def _raise_failures(self):
        if self.failures:
            raise self.failures[0]

    def _note(self, text):
        who = f"{_ROLES[self._busy[-1]]} {self._busy[-1]}: " if self._busy else ""
        self.trace.append(f"{'    ' * len(self._busy)}{who}{text}")
