"""Keyed collections: rows through filter, group_by, map and sum, against plain Python."""

import gc
import itertools
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from harness import empty_store, interleaved, is_quick, show

import quiesce
from quiesce_plugins import keyed

GROUP_SIZE = 10
PRODUCTS = 1000
MICRO = 1e6

Rows = dict[str, Any]


def make_rows(size: int) -> Rows:
    """One row of each group fails the filter."""
    return {
        f"o{n}": {
            "customer": f"c{n // GROUP_SIZE}",
            "qty": n % GROUP_SIZE,
            "sku": f"p{n % PRODUCTS}",
        }
        for n in range(size)
    }


def is_placed(order: Rows) -> bool:
    return order["qty"] > 0


def customer_of(order: Rows) -> str:
    return order["customer"]


def units(orders: Rows) -> Any:
    return sum(order["qty"] for order in orders.values())


def plain_groups(rows: Rows) -> Rows:
    groups: Rows = {}
    for key, row in rows.items():
        groups.setdefault(customer_of(row), {})[key] = row
    return groups


PLAIN: dict[str, Callable[[Rows], Any]] = {
    "filter": lambda rows: {key: row for key, row in rows.items() if is_placed(row)},
    "group_by": plain_groups,
    "map": lambda groups: {name: units(rows) for name, rows in groups.items()},
    "sum": lambda spend: sum(spend.values()),
}


def recompute(rows: Rows) -> int:
    value: Any = rows
    for step in PLAIN.values():
        value = step(value)
    return value


class Pipeline:
    def __init__(self, rt: quiesce.Runtime, size: int) -> None:
        self.rt = rt
        self.rows = make_rows(size)
        self.orders = rt.cell("orders", default={})
        self.orders.set(self.rows)
        placed = keyed.filter(self.orders, is_placed, name="placed")
        groups = keyed.group_by(placed, customer_of, name="groups")
        spend = keyed.map(groups, units, name="spend")
        self.total = keyed.sum(spend, name="total")
        self.steps = {"filter": placed, "group_by": groups, "map": spend, "sum": self.total}
        self.shown = 0
        self._turns = itertools.count(GROUP_SIZE)

    def watch(self) -> None:
        self.total.sink(lambda total: setattr(self, "shown", total))

    def change(self) -> None:
        """Give a row a new quantity. The rows are taken from all over the collection."""
        turn = next(self._turns)
        key = f"o{turn * 7919 % len(self.rows)}"
        self.rows[key]["qty"] = turn
        self.orders[key]["qty"].set(turn)

    def check(self) -> None:
        assert self.shown == recompute(self.rows)


def seconds(action: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    gc.collect()
    started = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - started, result


def first_builds(pipeline: Pipeline) -> Iterator[list[object]]:
    value: Any = pipeline.rows
    for name, step in pipeline.steps.items():
        size = len(value)
        plain, value = seconds(PLAIN[name], value)
        built, _ = seconds(step.exists)
        assert step.get() == value
        yield [name, size, built / size * MICRO, plain / size * MICRO, built / plain]


def others(rt: quiesce.Runtime, size: int) -> dict[str, quiesce.Computed[Any]]:
    """Each operator on its own, over `size` rows."""
    orders, prices = rt.cell("orders"), rt.cell("prices")
    orders.set(make_rows(size))
    prices.set({f"p{n}": n for n in range(PRODUCTS)})
    quantities = keyed.map(orders, lambda order: order["qty"], name="quantities")
    return {
        "filter": keyed.filter(orders, is_placed, name="placed"),
        "group_by": keyed.group_by(orders, customer_of, name="groups"),
        "map": quantities,
        "map, joined": keyed.map(orders, lambda o: o["qty"] * prices[o["sku"]].get(), name="cost"),
        "sum": keyed.sum(quantities, name="total"),
        "count": keyed.count(orders, name="count"),
        "reduce": keyed.reduce(quantities, max, name="most"),
    }


def operators(size: int) -> Iterator[list[object]]:
    with quiesce.open("memory://") as rt:
        times = {name: seconds(step.exists)[0] for name, step in others(rt, size).items()}
    with quiesce.open("memory://") as rt:
        for name, step in others(rt, size).items():
            gc.collect()
            tracemalloc.start()
            step.exists()
            gc.collect()
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            yield [name, times[name] / size * MICRO, held // size]


def changes(pipelines: dict[str, Pipeline], rounds: int, turn: float) -> Iterator[list[object]]:
    """A commit alone is the same write to a document that nothing reads."""
    contenders: dict[str, Callable[[], object]] = {}
    for name, pipeline in pipelines.items():
        pipeline.watch()
        unread, turns = pipeline.rt.cell("unread"), itertools.count()
        unread.set(make_rows(GROUP_SIZE))
        contenders[name] = pipeline.change
        contenders[f"{name} commit"] = lambda u=unread, t=turns: u["o1"]["qty"].set(next(t))
    found = interleaved(contenders, rounds, turn)
    first = next(iter(pipelines))
    for name, pipeline in pipelines.items():
        pipeline.check()
        whole, commit = found[name], found[f"{name} commit"]
        plain = seconds(recompute, pipeline.rows)[0]
        figures = [each * MICRO for each in (whole, commit, whole - commit, plain)]
        yield [name, *figures, plain / whole, whole / found[first]]


def restart(size: int) -> Iterator[list[object]]:
    with empty_store("lmdb") as url:
        with quiesce.open(url) as rt:
            pipeline = Pipeline(rt, size)
            built = seconds(pipeline.total.get)[0]
            yield ["first build", built * 1000, rt.stats()["row_runs"], 1.0]
            stored = seconds(rt.idle)[0]
            yield ["storing it", stored * 1000, 0, stored / built]
        with quiesce.open(url) as rt:
            pipeline = Pipeline(rt, size)
            for name, action in [
                ("reading the sum after a restart", pipeline.watch),
                ("the first change", pipeline.change),
                ("the second change", pipeline.change),
            ]:
                before = rt.stats()["row_runs"]
                taken = seconds(action)[0]
                pipeline.check()
                yield [name, taken * 1000, rt.stats()["row_runs"] - before, taken / built]


def main() -> None:
    quick = is_quick(__doc__)
    small, large, medium = (100, 1000, 500) if quick else (10_000, 1_000_000, 50_000)
    show(
        f"Each operator alone, on {medium:,} rows",
        ["operator", "first build, µs a row", "bytes a row"],
        operators(medium),
    )
    show(
        f"A restart, with {medium:,} rows on LMDB",
        ["step", "ms", "rows run", "over the first build"],
        restart(medium),
    )
    with ExitStack() as stack:

        def pipeline(kind: str, size: int) -> Pipeline:
            url = stack.enter_context(empty_store(kind))
            return Pipeline(stack.enter_context(quiesce.open(url)), size)

        largest = pipeline("memory", large)
        show(
            f"The first build of the pipeline, on {large:,} rows",
            ["operator", "rows in", "µs a row", "plain Python", "over plain Python"],
            first_builds(largest),
        )
        pipelines = {
            f"{small:,}, memory": pipeline("memory", small),
            f"{large:,}, memory": largest,
            f"{small:,}, LMDB": pipeline("lmdb", small),
            f"{small:,}, Redis": pipeline("redis", small),
        }
        gc.collect()
        gc.freeze()  # the harness collects before every turn, which takes seconds on this heap
        show(
            "One changed row, from set() to the sum's sink, in µs",
            ["rows", "in all", "commit", "the rest", "recomputing", "speed-up", "over the first"],
            changes(pipelines, *((1, 0.01) if quick else (7, 0.1))),
        )


if __name__ == "__main__":
    main()
