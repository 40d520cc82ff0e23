"""What a restart costs, what is stored for it, and what a driver costs while nothing happens."""

import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import empty_store, is_quick, show

import quiesce
from quiesce.backend import Query
from quiesce_backends.lmdb import LmdbBackend

TAX = 2


def taxed(price: int) -> int:
    return price + TAX


def declare(rt: quiesce.Runtime, count: int) -> list[quiesce.Computed[int]]:
    """Closures over a cell each, which share a helper and a constant."""
    prices = rt.cell("prices")

    def total_of(price: quiesce.Cell[int]) -> Callable[[], int]:
        def total() -> int:
            return taxed(price.get())

        return total

    return [rt.computed(total_of(prices[str(n)]), name=f"total {n}") for n in range(count)]


def under_one_reader(rt: quiesce.Runtime, count: int) -> int:
    """Every computation is checked, and one result is loaded."""
    totals = declare(rt, count)
    return rt.computed(lambda: sum(total.get() for total in totals), name="sum").get()


def one_by_one(rt: quiesce.Runtime, count: int) -> int:
    """Every computation is checked and its result loaded, each in a call of its own."""
    return sum(total.get() for total in declare(rt, count))


def start(
    url: str,
    program: Callable[[quiesce.Runtime, int], int],
    count: int,
    runs: int,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Microseconds for each computation, from `open` to the end of `close`."""
    gc.collect()
    started = clock()
    with quiesce.open(url) as rt:
        assert program(rt, count) == sum(range(count)) + TAX * count
    seconds = clock() - started
    assert rt.stats()["runs"] == runs
    return seconds / count * 1e6


def restarts(kind: str, count: int, rounds: int) -> list[object]:
    with empty_store(kind) as url:
        with quiesce.open(url) as rt:
            rt.cell("prices").set({str(n): n for n in range(count)})
        del rt
        first = start(url, under_one_reader, count, count + 1)
        samples = [
            [
                start(url, under_one_reader, count, 0),
                start(url, under_one_reader, count, 0, time.process_time),
                start(url, one_by_one, count, 0),
            ]
            for _ in range(rounds)
        ]
    resumed, cpu, loaded = map(statistics.median, zip(*samples, strict=True))
    return [kind, count, first, resumed, resumed / first, cpu, loaded]


def observation_bytes(reads: int) -> int:
    with empty_store("lmdb") as url:
        with quiesce.open(url) as rt:
            orders = rt.cell("orders")
            orders.set({f"order-{n:06}": {"quantity": n} for n in range(reads)})
            cells = [orders[key]["quantity"] for key in orders.get()]
            rt.computed(lambda: sum(cell.get() for cell in cells), name="quantity").get()
        backend = LmdbBackend(url, "default")
        stored = backend.load([Query("$observations/main")]).documents[0].entries
        backend.close()
    return len(stored["/quantity"][1])


def growth(updates: int, log_commits: int) -> list[list[object]]:
    """The size of the file, as updates to 100 rows go through their computations to the store."""
    rows: list[list[object]] = []
    with (
        tempfile.TemporaryDirectory() as directory,
        quiesce.open(f"lmdb://{directory}?sync=false&log_commits={log_commits}") as rt,
    ):
        prices = rt.cell("prices")
        prices.set({str(n): n for n in range(100)})
        for total in declare(rt, 100):
            total.sink(id)
        for n in range(1, updates + 1):
            prices[str(n % 100)].set(n)
            if n % 10 == 0:
                rt.idle()
            if n % (updates // 5) == 0:
                rows.append([n, Path(directory, "data.mdb").stat().st_size // 1024])
    return rows


def idle_driver(kind: str, seconds: float) -> float:
    """The percentage of a core that this process uses."""
    with empty_store(kind) as url, quiesce.open(url) as rt:
        rt.cell("prices").set({str(n): n for n in range(100)})
        for total in declare(rt, 100):
            total.sink(id, throttle=0.001)
        rt.start().idle()
        time.sleep(seconds / 5)
        used, started = time.process_time(), time.perf_counter()
        time.sleep(seconds)
        return 100 * (time.process_time() - used) / (time.perf_counter() - started)


def main() -> None:
    quick = is_quick(__doc__)
    sizes = [(100, 1)] if quick else [(1_000, 9), (10_000, 5), (100_000, 2)]
    show(
        "A start, in µs for each computation, with registration and fingerprint",
        [
            "store",
            "computations",
            "first start",
            "resume",
            "ratio",
            "its CPU time",
            "with get() each",
        ],
        [*[restarts("lmdb", *size) for size in sizes], restarts("redis", *sizes[:2][-1])],
    )
    show("An observation", ["reads", "bytes"], [[n, observation_bytes(n)] for n in (1, 3, 5, 10)])
    log_commits = 100 if quick else 10_000
    show(
        f"LMDB under steady updates, with a log of {log_commits:,} commits",
        ["updates", "KiB"],
        growth(5 * log_commits, log_commits),
    )
    show(
        "An idle driver",
        ["store", "% of a core"],
        [[kind, idle_driver(kind, 0.1 if quick else 4)] for kind in ("memory", "lmdb", "redis")],
    )


if __name__ == "__main__":
    main()
