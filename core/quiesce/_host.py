"""The host: what a runtime offers to plugins."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

from quiesce._addresses import RESULTS, Address, Link
from quiesce._blocks import Detached
from quiesce._cells import NO_DEFAULT, Cell
from quiesce._clock import BACKGROUND, EXPECTED, Clock, Timer
from quiesce._declarations import Declarations
from quiesce._errors import UsageError
from quiesce._handles import NodeHandle
from quiesce._leases import Lease, Renewer
from quiesce._reads import Trail
from quiesce._subscriptions import Listener
from quiesce._values import ROWS, freeze
from quiesce._views import Reading, Transaction, view_of
from quiesce._waits import Service
from quiesce.backend import Backend
from quiesce.scheduler.node import DEEP, PRESENCE

if TYPE_CHECKING:
    from quiesce._runtime import Runtime
    from quiesce.events.desk import Desk

T = TypeVar("T")


class RawSubscription:
    def __init__(self, cancel: Callable[[object], object]) -> None:
        self._cancel = cancel

    def cancel(self) -> None:
        """No callback comes after this returns."""
        self._cancel(self)


class Host:
    """Reached as `rt.host`, or `Host.of(cell)`."""

    events: Desk
    """Events beneath the level of streams and intents."""

    def __init__(self, home: Declarations, renewer: Renewer, settings: dict[str, Any]) -> None:
        self._home = home
        self._engine = home.engine
        self._renewer = renewer
        home.host = self
        self.settings: Mapping[str, Any] = MappingProxyType(settings)
        self.counters: Counter[str] = Counter()
        """Shown by `rt.stats()`."""
        self.state: dict[str, Any] = {}
        """Plugins' own objects for this runtime, by plugin name."""

    @staticmethod
    def of(cell: Cell[Any]) -> Host:
        if not isinstance(cell, Cell):
            raise UsageError(f"A cell is needed here, not {type(cell).__name__}.")
        host: Host = cell._home.host
        return host

    @property
    def runtime(self) -> Runtime:
        runtime: Runtime = self._engine.runtime
        return runtime

    @property
    def clock(self) -> Clock:
        return self._engine.timers.clock

    @property
    def backend(self) -> Backend:
        return self._engine.replica.backend

    @property
    def closed(self) -> bool:
        return self._engine.closed

    @property
    def driven(self) -> bool:
        return self._engine.driven

    def cell(self, id: str, default: Any = NO_DEFAULT, *, type: Any = None) -> Cell[Any]:
        """Like `rt.cell`, but the id may start with `$`. Use `$` and the plugin's name."""
        return self._home.cell(id, default, type, True)

    def nodes(self) -> list[NodeHandle]:
        """Every node, in the order of `rt.graph()`."""
        return self._engine.locked(lambda: [node.handle for node in self._engine.registry.nodes])

    def _stats(self) -> dict[str, int]:
        engine = self._engine
        return {
            **self.counters,
            "runs": engine.runner.runs,
            "transactions": engine.runner.runs + engine.transactions.explicit_count,
            "store_commits": engine.committer.commits,
            "data_reads": engine.replica.data_reads,
            "surface_violations": engine.writes.violations,
            "subscriptions": sum(map(len, list(engine.subscriptions.listeners.values()))),
        }

    # Plugins that are in use only for some spaces

    def register(self, plugin: object) -> None:
        """Add hooks to this runtime."""
        engine = self._engine
        with engine.lock:
            engine.hooks.register(plugin)
            engine.replica.report_all = engine.hooks.committed is not None

    def when_required(self, name: str, start: Callable[[], object]) -> None:
        """In `quiesce_opened`: call `start` if and when the space requires this plugin."""
        self._engine.requirements.offered[name] = start

    def require(self, name: str) -> None:
        """Record, as a write, that runtimes without this plugin must refuse the space."""
        engine = self._engine

        def record() -> None:
            engine.requirements.activate(name)
            engine.writes.write(engine.requirements.document, (name,), True)

        engine.write(record)

    # Transactions and layers

    @property
    def transaction(self) -> Transaction | None:
        """The transaction or run that this thread is in."""
        engine = self._engine
        if not engine.inside() and engine.detachments.chosen.get() is None:
            return None
        return engine.call(lambda: view_of(engine, engine.transactions.unit()))

    def detach(self) -> Detached:
        return Detached(self._engine)

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Make calls that do not belong to the detached transaction that this thread is in."""
        chosen = self._engine.detachments.chosen
        outer = chosen.set(None)
        try:
            yield
        finally:
            chosen.reset(outer)

    def on_overlay_lost(self, rebuild: Callable[[], object]) -> None:
        """Call `rebuild` whenever the overlay was emptied, before anything reads through it."""
        self._engine.speculation.rebuild = rebuild

    def speculate(self, fn: Callable[[], T], node: NodeHandle | None = None) -> T:
        """Call `fn` in a transaction whose writes go into the overlay. Nothing may be open."""
        engine = self._engine
        if engine.inside():
            raise UsageError("speculate() cannot be called inside a run or a transaction.")
        return engine.call(
            lambda: engine.speculation.apply(fn, None if node is None else node._node)
        )

    def drop_overlay(self) -> None:
        """Have the overlay emptied and built again before it is next read."""
        engine = self._engine
        engine.call(lambda: setattr(engine.speculation.watch, "touched", True), False)

    # Annotations

    def resolve(self, cell: Cell[Any]) -> Address:
        """Where a cell's value is kept: its address once every link has been followed."""
        engine = self._engine

        def follow() -> Address:
            link: Link = cell
            trail = Trail()
            while link._id != RESULTS:
                seen = engine.reads.data(engine.replica.document(link._id), link._path, PRESENCE)
                if not isinstance(seen, Link):
                    break
                trail.follow(link := seen)
            return link.address

        return engine.read(follow)

    def probe(self, cell: Cell[Any]) -> list[Reading]:
        """The reads that `cell.get()` makes, with their annotations. Hooks cannot refuse them."""
        engine = self._engine
        reads = engine.read(lambda: engine.reads.probe(cell._document, cell._path, DEEP))
        return [Reading(read) for read in reads]

    def annotation(self, plugin: str, entry: Address) -> Any:
        """A plugin's data on a document's head (an empty path) or on a row (one key), or None."""
        engine = self._engine

        def look() -> Any:
            document = engine.replica.document(entry.document)
            found = engine.replica.head(document)
            if entry.path and found.note is not None:
                found = engine.replica.row(document, entry.path[0])
            if engine.transactions.any_open():
                engine.transactions.current().ledger().entries.append(found)
            return None if found.note is None else found.note.get(plugin)

        return engine.call(look)

    def annotated_keys(self, plugin: str, document: str) -> list[str]:
        """The rows of a document that have a plugin's data. This loads the document."""
        engine = self._engine

        def look() -> list[str]:
            found = engine.replica.document(document)
            if engine.replica.head(found).note is None:
                return []
            engine.replica.load_all(found)
            return [key for key, row in found.rows.items() if row.note and plugin in row.note]

        return engine.call(look)

    def has_rows(self, document: str) -> bool:
        """Whether a document is a dict, so that each top-level key is an entry."""
        replica = self._engine.replica
        return self._engine.call(lambda: replica.head(replica.document(document)).value is ROWS)

    def annotate(self, plugin: str, entry: Address, data: Any) -> None:
        """Store a plugin's data with a head or a row, as a write. None removes it."""
        engine = self._engine
        document = engine.replica.document(entry.document)
        key = entry.path[0] if entry.path else None
        frozen = None if data is None else freeze(data, entry)
        engine.write(partial(engine.writes.annotate, document, key, plugin, frozen))

    # Leases

    def lease(self, name: str, seconds: float) -> Lease:
        return Lease(self._renewer, name, seconds)

    def held(self, names: Sequence[str]) -> list[bool]:
        """Whether anybody holds each of these leases."""
        return [holder is not None for holder in self.backend.holders(names)]

    # Raw subscriptions, and time

    def subscribe(self, document: str, listener: Listener) -> RawSubscription:
        """Call `listener(changes)` after commits to a document, before any node runs."""
        engine = self._engine
        target = engine.replica.document(document)
        subscription = RawSubscription(
            lambda token: engine.locked(lambda: engine.subscriptions.remove(target, token))
        )
        engine.call(lambda: engine.subscriptions.add(target, subscription, listener))
        return subscription

    def defer(self, action: Callable[[], object]) -> None:
        """Call this once changes are dispatched and nothing is open, before any node runs."""
        engine = self._engine
        engine.call(lambda: engine.transactions.deferred.append(action), False)

    def call_at(
        self, due: float, action: Callable[[], object], *, background: bool = False
    ) -> Timer:
        """Defer an action until a time on the runtime's clock. Waits jump a manual clock to it,
        unless it is in the background."""
        engine = self._engine
        urgency = BACKGROUND if background else EXPECTED
        return engine.call(lambda: engine.timers.at(due, action, urgency), False)

    def add_service(self, service: Service) -> None:
        self._home.waits.services.append(service)
        self.wake()

    def wake(self) -> None:
        """Have the driver and every wait look again. Any thread may call this."""
        self._engine.wake()

    def wait(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """Keep the runtime going until a condition holds, and say whether it did in time."""
        try:
            return self._home.waits.wait("wait", condition, timeout)
        except UsageError:
            if self.closed:
                return False
            raise

    def refuse_wait(self, name: str) -> None:
        """Raise if this thread is in a run or a transaction, where a wait would never end."""
        self._home.waits.refuse(name)
