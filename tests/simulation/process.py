"""One life of one process: a runtime with the shop in it, and what its effects have seen."""

from contextlib import suppress
from functools import partial

from tests.simulation import plain
from tests.simulation.audit import Call
from tests.simulation.shop import STREAMS, EmptyOrder, Shop
from tests.simulation.wire import Crash, Wire

import quiesce
from quiesce import Drop, EventDropped, EventError, StoreError
from quiesce.backend import ReplyLostError
from quiesce_plugins.cfc import FlowError, labels

ROLES = {
    "server": {},
    "reader": {"serve": False},
    "client": {"serve": False, "overlay": True},
}


class Process:
    def __init__(self, world, role):
        self.world = world
        self.audit = world.audit
        self.role = role
        self.wire = Wire(world, self)
        self.rt = None
        # The operation in progress.
        self.call = None
        # The events whose sending was acknowledged, by name, and those that `on_outcome` told of.
        self.intents = {}
        self.heard = []
        # What each effect saw last, and the earliest state that the next may see.
        self.seen = {}
        self.position = 0
        self.notices = set()

    def start(self):
        world, random = self.world, self.world.random
        self.rt = rt = quiesce.open(
            self.wire,
            clock=world.time,
            event_retention=world.retention,
            intent_watcher=random.choice(["listener", "sink"]),
            **ROLES[self.role],
        )
        self.shop = shop = Shop(rt)
        rt.on_outcome(lambda intent: self.heard.append(intent.id))
        rt.computed(lambda: shop.read("report"), name="published", publish=self.role == "server")
        self.watched = random.sample(
            sorted(shop.derived), random.choice([0, 1, 3, len(shop.derived)])
        )
        rt.effect(self._watch, name="watch")
        self.slow = random.choice(sorted(shop.derived))
        gate = {random.choice(["debounce", "throttle"]): 0.05}
        shop.derived[self.slow].sink(partial(self.seen.__setitem__, "slow"), **gate)
        rt.effect(self._publish, name="public", ceiling=[])

    def end(self):
        """Close it. With its wire dead that stores nothing, and only frees memory."""
        if self.rt is not None:
            with suppress(Crash):
                self.rt.close()

    # Effects

    def _watch(self):
        data = {name: cell.get() for name, cell in self.shop.cells.items()}
        derived = {name: self.shop.read(name) for name in self.watched}
        self.seen["watch"] = data
        self.world.observe(self._check_view, data, derived)

    def _check_view(self, data, derived):
        expected = plain.derive(data)
        assert derived == {name: expected[name] for name in derived}, "a glitch"
        assert plain.balances(data)
        states = [state.data for state in self.audit.history]
        if self.role == "client":
            self.world.happened["an echo"] += data not in states
            assert self.notices <= data["outbox"].keys(), "an echo that will commit was reverted"
            self.notices = set(data["outbox"])
        else:
            assert data in states[self.position :], "this state is past, or never was"
            self.position = states.index(data, self.position)

    def _publish(self):
        shown = []
        outbox = self.shop.cells["outbox"]
        try:
            self.seen["audience"] = self.shop.read("audience")
        except FlowError as error:
            self.world.failures.append(error)
        for cell in [self.shop.derived["mailing"], *(outbox[key] for key in sorted(outbox.keys()))]:
            try:
                value = cell.get()
            except FlowError:
                self.world.happened["a refused read"] += 1
            else:
                shown += value if isinstance(value, list) else [value]
        self.world.observe(self._check_public, shown)

    def _check_public(self, shown):
        assert not self.audit.secrets.intersection(shown), "a labelled address got out"

    # Operations

    def perform(self, method, *arguments):
        action = partial(getattr(self.shop, method), *arguments)
        if method in STREAMS or (method == "read" and self.role == "client"):
            action = partial(self.rt.transact, action)
        call, result = self._attempt(method, arguments, action)
        self.audit.acknowledged(call, result)

    def send(self, stream, payload):
        """The event's name is its id, so it may be sent again."""
        name = payload["name"]
        self.world.sent.append((stream, payload))
        action = partial(self.shop.streams[stream].send, payload, id=name)
        call, intent = self._attempt("send", (stream, payload), action)
        assert name in self.audit.outcomes or (stream, payload) in self.audit.shop.queue
        if call.applied:
            self.intents[name] = intent

    def _attempt(self, method, arguments, action):
        call = self.call = Call(method, arguments, len(self.audit.history) - 1)
        try:
            return call, action()
        except Drop:
            return call, ("dropped",)
        except EmptyOrder:
            return call, ("errored",)
        except ReplyLostError:
            self.world.happened["an unknown outcome"] += 1
            raise
        except StoreError as error:
            assert not call.applied, f"{call} committed, and then raised {error!r}"
            raise
        finally:
            self.call = None

    def await_event(self, name, timeout):
        try:
            outcome = self.intents[name].result(timeout)
        except EventDropped:
            outcome = ("dropped",)
        except EventError as error:
            if name in self.audit.compacted and "compacted" in str(error):
                return
            outcome = ("errored",)
        assert outcome == self.audit.outcomes[name]

    # Once all is quiet

    def check_converged(self):
        shop, outcomes = self.audit.shop, self.audit.outcomes
        expected = plain.derive(shop.data)
        assert self.seen == {
            "watch": shop.data,
            "slow": expected[self.slow],
            "audience": expected["audience"],
        }
        assert self.rt.stats().get("overlay_entries", 0) == 0
        failed = {name for name in self.intents if isinstance(outcomes[name], tuple)}
        assert failed - self.audit.compacted <= set(self.heard), "an outcome was never announced"
        for name in self.intents:
            self.await_event(name, 0)
        self.audit.compare(self.rt)
        assert {name: self.shop.read(name) for name in expected} == expected
        if any(("emails", who) in shop.labelled for who in expected["groups"]):
            assert labels(self.shop.derived["mailing"]) == {"pii"}
        assert not any(labels(self.shop.derived[name]) for name in expected if name != "mailing")
