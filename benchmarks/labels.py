"""Labels: what they cost against cfc="off", and how that grows with a transaction's reads."""

from contextlib import ExitStack
from itertools import count

from harness import empty_store, interleaved, is_quick, show

import quiesce
from quiesce_plugins.cfc import label, labels

# Each shape builds its graph over `source`, and gives one step and a cell that the step derives.


def copy(rt, source):
    """A transaction that reads one value and writes another."""
    target, numbers = rt.cell("target"), count()
    return lambda: rt.transact(lambda: target.set(source.get() + next(numbers))), target


def copy_a_field(rt, source):
    target, numbers = rt.cell("target")["row"]["field"], count()
    return lambda: rt.transact(lambda: target.set(source.get() + next(numbers))), target


def chain(rt, source, **options):
    last = source
    for _ in range(50):
        last = rt.computed(lambda previous=last: previous.get() + 1)
    last.sink(id, **options)
    return source_step(source), last


def chain_to_a_ceiling(rt, source):
    return chain(rt, source, ceiling=["pii"])


def fan_out(rt, source):
    leaves = [rt.computed(lambda add=add: source.get() + add) for add in range(200)]
    total = rt.computed(lambda: sum(leaf.get() for leaf in leaves))
    total.sink(id)
    return source_step(source), total


def rows_under_a_ceiling(rt, source):
    """An effect that reads 200 labelled rows, each checked against its ceiling."""
    rows = [rt.cell("rows")[str(key)] for key in range(200)]
    for row in rows:
        row.set(1)
    rt.effect(lambda: source.get() + sum(row.get() for row in rows), ceiling=["pii"])
    return source_step(source), source


def event(rt, source):
    target = rt.cell("target", default=0)
    add = rt.handler(lambda amount: target.set(source.get() + amount), name="add")
    return lambda numbers=count(): add.send(next(numbers)).result(), target  # noqa: B008


def source_step(source):
    numbers = count(1)
    return lambda: source.set(next(numbers))


def links(size):
    """A transaction of `size` reads, each through a link to a row of `source`'s document."""

    def shape(rt, source):
        rows, index, target = rt.cell("rows"), rt.cell("index"), rt.cell("target")
        with rt.transaction():
            for key in map(str, range(size)):
                rows[key].set(1)
                index[key].set(rows[key])
        cells, numbers = [index[str(key)] for key in range(size)], count()

        def add_up():
            total = sum(cell.get() for cell in cells)
            assert total == size
            target.set(next(numbers))

        return lambda: rt.transact(add_up), target

    return shape


def measure(kind, shape, variants, rounds, seconds):
    """Seconds for a step in each variant: a name, the setting, and whether there is a label."""
    with ExitStack() as stack:
        steps, results = {}, []
        for name, mode, labelled in variants:
            url = stack.enter_context(empty_store(kind))
            rt = stack.enter_context(quiesce.open(url, cfc=mode))
            rows = rt.cell("rows")
            rows["source"].set(0)
            if labelled:
                label(rows, "pii", at=("*",))
            steps[name], result = shape(rt, rows["source"])
            steps[name]()
            results.append((result, {"pii"} if labelled else set()))
        times = interleaved(steps, rounds, seconds)
        assert all(labels(result) == expected for result, expected in results)
    return times


SHAPES = copy, copy_a_field, event, chain, chain_to_a_ceiling, rows_under_a_ceiling, fan_out
OFF, UNLABELLED, LABELLED = (
    ("off", "off", False),
    ("none", "enforce", False),
    ("on", "enforce", True),
)


def overhead(kinds, rounds, seconds):
    variants = [OFF, ("off again", "off", False), UNLABELLED, LABELLED]
    rows = []
    for kind in kinds:
        for shape in SHAPES:
            times = measure(kind, shape, variants, rounds, seconds)
            ratios = [times[name] / times["off"] for name in ("off again", "none", "on")]
            rows.append([kind, shape.__name__.replace("_", " "), times["off"] * 1e6, *ratios])
    header = ["store", "shape", "off, µs", "off again (noise)", "no label", "all labelled"]
    show('One step, as a ratio to cfc="off"', header, rows)


def growth(sizes, rounds, seconds):
    rows = []
    for size in sizes:
        times = measure("memory", links(size), [OFF, LABELLED], rounds, seconds)
        off, on = times["off"] / size * 1e6, times["on"] / size * 1e6
        rows.append([size, off, on, on / off])
    header = ["reads", "off, µs a read", "labelled, µs a read", "ratio"]
    show("One transaction whose reads each follow a link", header, rows)


if __name__ == "__main__":
    if is_quick(__doc__):
        overhead(["memory"], 1, 0.002)
        growth([100, 1000], 1, 0.002)
    else:
        overhead(["memory", "lmdb", "redis"], 7, 0.05)
        growth([100, 1000, 10_000, 100_000], 3, 0.1)
