"""One update through seven shapes of graph, beside other signal libraries and on each store.

Needs reaktiv, observ and (on Python 3.12 or later) signified. `--plot FILE` also draws the result.
"""

import argparse
import importlib.util
import itertools
import tracemalloc
from contextlib import ExitStack
from time import perf_counter

from harness import empty_store, interleaved, show

import quiesce
from quiesce.plugin import COMPILED

# Each library is used through the same four methods. They return the library's own callables, so
# that no wrapper is timed: `source` gives a getter and a setter, and `computed` a getter.


class Quiesce:
    def __init__(self, store="memory://"):
        self.rt = quiesce.open(store)
        self.names = (f"n{index}" for index in itertools.count())

    def source(self, value):
        cell = self.rt.cell(next(self.names))
        cell.set(value)
        return cell.get, cell.set

    def rows(self, count):
        table = self.rt.cell(next(self.names))
        table.set({str(index): 0 for index in range(count)})
        return [(row.get, row.set) for row in (table[str(index)] for index in range(count))]

    def computed(self, fn):
        return self.rt.computed(fn, name=next(self.names)).get

    def effect(self, fn):
        self.rt.effect(fn)


class Peer:
    def __init__(self):
        self.kept = []

    def rows(self, count):
        return [self.source(0) for _ in range(count)]


class Reaktiv(Peer):
    def source(self, value):
        from reaktiv import Signal

        signal = Signal(value)
        return signal.get, signal.set

    def computed(self, fn):
        from reaktiv import ComputeSignal

        return ComputeSignal(fn).get

    def effect(self, fn):
        from reaktiv import Effect

        self.kept.append(Effect(fn))


class Observ(Peer):
    def source(self, value):
        from functools import partial

        from observ import ref, scheduler

        scheduler.register_request_flush(tuple)
        state = ref(value)

        def put(value):
            state["value"] = value
            scheduler.flush()

        return partial(state.__getitem__, "value"), put

    def computed(self, fn):
        from observ import computed

        return computed(deep=False)(fn)

    def effect(self, fn):
        from observ import watch_effect

        self.kept.append(watch_effect(fn, deep=False))


class Signified(Peer):
    def source(self, value):
        from functools import partial

        from signified import Signal

        signal = Signal(value)
        return partial(getattr, signal, "value"), partial(setattr, signal, "value")

    def computed(self, fn):
        from functools import partial

        from signified import Computed

        return partial(getattr, Computed(fn), "value")

    def effect(self, fn):
        from signified import Effect

        self.kept.append(Effect(fn))


# Each shape builds a graph, and returns its setter and what its effects should show after set(n).


def watch(library, get, shown):
    slot = len(shown)
    shown.append(None)

    def effect():
        shown[slot] = get()

    library.effect(effect)


def extend(library, get, length):
    for _ in range(length):
        get = library.computed(lambda get=get: get() + 1)
    return get


def chain(library, shown, size):
    get, put = library.source(0)
    watch(library, extend(library, get, size), shown)
    return put, lambda n: [n + size]


def fan_out(library, shown, size):
    get, put = library.source(0)
    for index in range(size):
        watch(library, library.computed(lambda index=index: get() + index), shown)
    return put, lambda n: [n + index for index in range(size)]


def diamond(library, shown, size):
    get, put = library.source(0)
    sides = [library.computed(lambda index=index: get() + index) for index in range(size)]
    watch(library, library.computed(lambda: sum([side() for side in sides])), shown)
    return put, lambda n: [n * size + sum(range(size))]


def cut_off(library, shown, size):
    get, put = library.source(0)
    watch(library, extend(library, library.computed(lambda: int(get() < 0)), size), shown)
    return put, lambda n: [size]


def switches(library, shown, size):
    get, put = library.source(0)
    for index in range(size):
        (odd, _), (even, _) = library.source(index), library.source(-1 - index)
        watch(library, library.computed(lambda a=odd, b=even: a() if get() % 2 else b()), shown)
    return put, lambda n: [index if n % 2 else -1 - index for index in range(size)]


def dormant(library, shown, size):
    get, put = library.source(0)
    library.dormant = [library.computed(lambda index=index: get() + index) for index in range(size)]
    for each in library.dormant:
        each()
    watch(library, extend(library, get, 1), shown)
    return put, lambda n: [n + 1]


def one_row(library, shown, size):
    rows = library.rows(size)
    for get, _ in rows:
        watch(library, extend(library, get, 1), shown)
    return rows[size // 2][1], lambda n: [1 + n * (index == size // 2) for index in range(size)]


SHAPES = {
    "chain of 50": (chain, 50),
    "fan-out 1,000": (fan_out, 1000),
    "diamond 100": (diamond, 100),
    "cut-off": (cut_off, 50),
    "100 switches": (switches, 100),
    "10,000 dormant": (dormant, 10_000),
    "1 row of 10,000": (one_row, 10_000),
}


def measure(libraries, shape, size, quick):
    """Each library's microseconds for one update, after checking what its effects showed."""
    steps, checks = {}, []
    for name, library in libraries.items():
        shown, numbers = [], itertools.count(1)
        put, expected = shape(library, shown, size)
        steps[name] = lambda put=put, numbers=numbers: put(next(numbers))
        steps[name](), steps[name]()
        checks.append((name, shown, numbers, expected))
    seconds = interleaved(steps, *((1, 0.001) if quick else (9, 0.05)))
    for name, shown, numbers, expected in checks:
        assert shown == expected(next(numbers) - 1), f"{name} is wrong on {shape.__name__}"
    return {name: each * 1e6 for name, each in seconds.items()}


def beside_peers(quick):
    peers = {"signified": Signified, "observ": Observ, "reaktiv": Reaktiv}
    kinds = {"quiesce": Quiesce} | {n: k for n, k in peers.items() if importlib.util.find_spec(n)}
    found = {}
    for title, (shape, size) in SHAPES.items():
        libraries = {name: kind() for name, kind in kinds.items()}
        found[title] = measure(libraries, shape, min(size, 20) if quick else size, quick)
        libraries["quiesce"].rt.close()
    rows = [[name, *(times[name] for times in found.values())] for name in kinds]
    for name in list(kinds)[1:]:
        rows.append([f"quiesce / {name}", *(t["quiesce"] / t[name] for t in found.values())])
    build = "compiled" if COMPILED else "pure Python"
    show(f"µs for one update, {build}, on memory://", ["", *SHAPES], rows)
    return found


def on_stores(quick):
    """An update on a store, against the same on memory:// plus a `set` that nothing reads."""
    rows = []
    for kind in ("lmdb",) if quick else ("lmdb", "redis"):
        times, ratios = [], []
        for shape, size in SHAPES.values():
            with ExitStack() as stack:
                memory, stored = Quiesce(), Quiesce(stack.enter_context(empty_store(kind)))
                stack.enter_context(memory.rt), stack.enter_context(stored.rt)
                size = min(size, 20) if quick else size
                steps = {}
                for name, library in (("memory", memory), ("stored", stored)):
                    put = shape(library, [], size)[0]
                    steps[name] = lambda put=put, numbers=itertools.count(1): put(next(numbers))
                    steps[name](), steps[name]()
                unread = stored.source(0)[1]
                steps["commit"] = lambda put=unread, numbers=itertools.count(1): put(next(numbers))
                seconds = interleaved(steps, *((1, 0.001) if quick else (9, 0.05)))
            times.append(seconds["stored"] * 1e6)
            ratios.append(seconds["stored"] / (seconds["memory"] + seconds["commit"]))
        rows += [[kind, *times], [f"{kind} / (memory + one commit)", *ratios]]
    show("µs for one update on a store", ["", *SHAPES], rows)


def many_nodes(count):
    """A chain of named computations: the bytes for each, counting its function and its name."""
    tracemalloc.start()
    library, shown = Quiesce(), []
    before = tracemalloc.get_traced_memory()[0]
    chain(library, shown, count // 10)
    size = (tracemalloc.get_traced_memory()[0] - before) / (count // 10)
    tracemalloc.stop()
    library.rt.close()

    library, shown, started = Quiesce(), [], perf_counter()
    put, expected = chain(library, shown, count)
    built = perf_counter()
    put(1)
    updated = perf_counter()
    assert shown == expected(1)
    library.rt.close()
    header = ["nodes", "bytes each", "µs each to declare and first run", "µs each to update"]
    row = [count, size, (built - started) / count * 1e6, (updated - built) / count * 1e6]
    show("One long chain", header, [row])


def plot(found, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    names = list(next(iter(found.values())))
    for place, name in enumerate(names):
        offsets = [index + (place - (len(names) - 1) / 2) * 0.2 for index in range(len(found))]
        axes.barh(offsets, [times[name] for times in found.values()], 0.2, label=name)
    axes.set(xscale="log", xlabel="µs for one update (less is better)")
    axes.set_yticks(range(len(found)), list(found))
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes: checks that it runs")
    parser.add_argument("--plot", metavar="FILE.svg")
    arguments = parser.parse_args()
    found = beside_peers(arguments.quick)
    if arguments.plot:
        plot(found, arguments.plot)
    on_stores(arguments.quick)
    many_nodes(1000 if arguments.quick else 1_000_000)
