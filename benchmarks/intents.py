"""One intent's cost against the retained history, and what the overlay adds in time and memory.

A full run also draws docs/intents.svg.
"""

import gc
import statistics
import time
import tracemalloc
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from harness import empty_store, is_quick, show

import quiesce

WATCHERS = ("listener", "sink")
PLOT = Path(__file__).parent.parent / "docs" / "intents.svg"


class Pair:
    """A client and a server of one counting handler, in this process."""

    def __init__(self, stack: ExitStack, store: str, space: str, **settings: object) -> None:
        self.server = stack.enter_context(quiesce.open(store, space=space))
        self.client = stack.enter_context(quiesce.open(store, space=space, serve=False, **settings))
        self.served = self._declare(self.server)
        self.add = self._declare(self.client)
        self.total = self.client.cell("total", default=0)

    @staticmethod
    def _declare(rt: quiesce.Runtime) -> quiesce.Stream[int, int]:
        total = rt.cell("total", default=0)

        @rt.handler
        def add(amount: int) -> int:
            return total.update(lambda value: value + amount)

        return add

    def fill(self, entries: int) -> None:
        for start in range(0, entries, 1000):
            with self.server.transaction():
                for _ in range(min(1000, entries - start)):
                    self.served.send(0)
            self.server.idle()

    def intent(self) -> float:
        """The client's seconds for one intent: its send, and its result once the mark is in."""
        expected = self.total.get() + 1
        started = time.perf_counter()
        intent = self.add.send(1)
        seconds = time.perf_counter() - started
        self.server.idle()
        started = time.perf_counter()
        result = intent.result()
        seconds += time.perf_counter() - started
        assert result == expected
        return seconds

    def sends(self, number: int) -> float:
        """The seconds for one send, among this many in a row."""
        before = self.total.get()
        started = time.perf_counter()
        intents = [self.add.send(1) for _ in range(number)]
        seconds = time.perf_counter() - started
        assert self.total.get() == before + number * self.client.host.settings["overlay"]
        self.server.idle()
        assert intents[-1].result() == self.total.get() == before + number
        return seconds / number


def history(sizes: list[int], rounds: dict[str, int]) -> dict[str, list[float]]:
    """Each watcher's median microseconds for one intent, for each size of history."""
    with ExitStack() as stack:
        store = stack.enter_context(empty_store("lmdb")) + "?sync=false"
        medians = {}
        for watcher in WATCHERS:
            pairs = [Pair(stack, store, str(size), intent_watcher=watcher) for size in sizes]
            for pair, size in zip(pairs, sizes, strict=True):
                if watcher == WATCHERS[0]:
                    pair.fill(size)
                pair.intent()  # the sink loads the history here
            samples: list[list[float]] = [[] for _ in sizes]
            for _ in range(rounds[watcher]):
                for pair, found in zip(pairs, samples, strict=True):
                    found.append(pair.intent())
            medians[watcher] = [statistics.median(found) * 1e6 for found in samples]
        return medians


def echo(kind: str, rounds: int, burst: int) -> list[object]:
    with ExitStack() as stack:
        store = stack.enter_context(empty_store(kind))
        store += uuid4().hex if kind == "memory" else ""
        pairs = [Pair(stack, store, str(on), overlay=on) for on in (False, True)]
        samples = [[pair.sends(burst) for pair in pairs] for _ in range(rounds)]
    plain, echoed = (statistics.median(found) * 1e6 for found in zip(*samples, strict=True))
    return [kind, burst, plain, echoed, echoed - plain, echoed / plain]


def memory(pending: int, rounds: int) -> list[list[object]]:
    """The process's Python heap while intents are pending, over rounds that nobody waits for."""
    rows: list[list[object]] = []
    with ExitStack() as stack:
        store = stack.enter_context(empty_store("lmdb")) + "?sync=false"
        pair = Pair(stack, store, "default", overlay=True)
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        for round in range(1, rounds + 1):
            with pair.client.transaction():
                for _ in range(pending):
                    pair.add.send(1)
            assert pair.client.stats()["overlay_entries"] == pending
            full = heap()
            pair.server.idle()
            assert pair.total.get() == round * pending
            assert pair.client.stats()["overlay_entries"] == 0
            if round in (1, rounds // 4, rounds // 2, rounds):
                rows.append([round * pending, pending, full, heap()])
    return rows


def heap() -> int:
    gc.collect()
    return tracemalloc.get_traced_memory()[0] // 1024


def plot(sizes: list[int], medians: dict[str, list[float]]) -> None:
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "intents"})
    figure, axes = pyplot.subplots(figsize=(6, 3.5), layout="constrained")
    for watcher, found in medians.items():
        axes.loglog(sizes, [each / 1000 for each in found], marker="o", label=watcher)
    axes.set(xlabel="finished entries retained", ylabel="client's time for one intent, ms")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def main() -> None:
    quick = is_quick(__doc__)
    sizes = [10, 100] if quick else [100, 1000, 10_000, 100_000]
    medians = history(sizes, {"listener": 3 if quick else 41, "sink": 3})
    listener, sink = medians["listener"], medians["sink"]
    show(
        "One intent, send and result, in the client (µs; LMDB without sync)",
        ["entries retained", "listener", "listener / smallest history", "sink", "sink / listener"],
        [
            [size, fast, fast / listener[0], slow, slow / fast]
            for size, fast, slow in zip(sizes, listener, sink, strict=True)
        ],
    )
    kinds = ["memory"] if quick else ["memory", "lmdb", "redis"]
    bursts = [(2, 5)] if quick else [(100, 10), (3, 1000)]
    show(
        "One send (µs)",
        ["store", "sends in a row", "overlay off", "overlay on", "the echo adds", "on / off"],
        [echo(kind, rounds, burst) for kind in kinds for rounds, burst in bursts],
    )
    show(
        "The Python heap of a client with the overlay and its server, if nobody waits (KiB)",
        ["sent so far", "pending at once", "while pending", "once marked"],
        memory(20, 2) if quick else memory(1000, 32),
    )
    if not quick:
        plot(sizes, medians)


if __name__ == "__main__":
    main()
