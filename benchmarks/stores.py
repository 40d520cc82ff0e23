"""What a store costs: a commit, a change's way to another process, and a row of a large document.

Commits are compared with the least that the same store can do for one, in the same run.
"""

import itertools
import multiprocessing
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection

import lmdb
import redis
from harness import empty_store, interleaved, is_quick, show

import quiesce

STORES = ("lmdb", "redis")
BATCH = 10_000
COMPARE_AND_SET = """
if (redis.call('GET', KEYS[1]) or '0') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""

Step = Callable[[], object]


@contextmanager
def raw_lmdb(sync: bool) -> Iterator[Step]:
    with tempfile.TemporaryDirectory() as directory, lmdb.open(directory, sync=sync) as database:
        numbers = itertools.count(1)

        def put() -> None:
            with database.begin(write=True) as transaction:
                transaction.put(b"counter", b"%d" % next(numbers))

        yield put
        with database.begin() as transaction:
            assert transaction.get(b"counter") == b"%d" % (next(numbers) - 1)


@contextmanager
def raw_redis(url: str) -> Iterator[Step]:
    with redis.Redis.from_url(url) as client:
        script = client.register_script(COMPARE_AND_SET)
        numbers = itertools.count(1)

        def compare_and_set() -> None:
            number = next(numbers)
            script(["counter"], [number - 1, number])

        yield compare_and_set
        assert int(client.get("counter")) == next(numbers) - 1


@contextmanager
def one_set(url: str) -> Iterator[Step]:
    with quiesce.open(url) as rt:
        counter, numbers = rt.cell("counter"), itertools.count(1)
        yield lambda: counter.set(next(numbers))
        made = next(numbers) - 1
        assert rt.stats()["store_commits"] == made
    with quiesce.open(url) as rt:
        assert rt.cell("counter").get() == made


def commits(urls: dict[str, str], rounds: int, seconds: float) -> None:
    cases = {
        "LMDB, synced": (urls["lmdb"], raw_lmdb(True)),
        "LMDB, sync=false": (f"{urls['lmdb']}?sync=false", raw_lmdb(False)),
        "Redis": (urls["redis"], raw_redis(urls["redis"])),
    }
    rows = []
    for name, (url, baseline) in cases.items():
        with baseline as raw, one_set(url) as ours:
            times = interleaved({"raw": raw, "ours": ours}, rounds, seconds)
        share = f"{times['raw'] / times['ours']:.0%}"
        rows.append((name, times["ours"] * 1e6, times["raw"] * 1e6, share))
    show(
        "One set, beside one put in raw LMDB and a bare compare-and-set script through redis-py",
        ["store", "quiesce, µs", "raw, µs", "share of the raw rate"],
        rows,
    )


def follow(url: str, pipe: Connection) -> None:
    with quiesce.open(url) as rt:
        rt.cell("ping", default=0).sink(lambda number: pipe.send((number, time.monotonic())))
        rt.start()
        pipe.recv()


def delays(url: str, samples: int) -> list[float]:
    """From before each `set` until an effect runs in another process, which had gone quiet."""
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    follower = context.Process(target=follow, args=(url, theirs), daemon=True)
    follower.start()
    theirs.close()
    assert pipe.recv()[0] == 0
    gaps = random.Random(0)
    found = []
    with quiesce.open(url) as rt:
        ping = rt.cell("ping")
        for number in range(1, samples + 1):
            time.sleep(gaps.uniform(0.02, 0.04))
            sent = time.monotonic()
            ping.set(number)
            seen, arrived = pipe.recv()
            assert seen == number
            found.append(arrived - sent)
    pipe.send(None)
    follower.join()
    return found


def latency(urls: dict[str, str], samples: int) -> None:
    rows = []
    for kind, url in urls.items():
        found = [delay * 1e3 for delay in delays(url, samples)]
        percentiles = statistics.quantiles(found, n=100, method="inclusive")
        rows.append((kind, percentiles[49], percentiles[94], samples))
    show(
        "From a set to an effect in another process",
        ["store", "median, ms", "95th percentile, ms", "samples"],
        rows,
    )


def fill(url: str, space: str, size: int) -> list[float]:
    """Write a document in transactions of BATCH rows, and give the time of each."""
    times = []
    for first in range(0, size, BATCH):
        with quiesce.open(url, space=space) as rt:
            rows = rt.cell("rows")
            started = time.perf_counter()
            with rt.transaction():
                for number in range(first, min(first + BATCH, size)):
                    rows[str(number)].set({"count": 0})
            times.append(time.perf_counter() - started)
    return times


@contextmanager
def one_row(url: str, space: str, size: int) -> Iterator[Step]:
    """Updates any of 1,000 rows, spread over the document."""
    keys = [str(number) for number in random.Random(0).sample(range(size), min(size, 1000))]
    with quiesce.open(url, space=space) as rt:
        counts = [rt.cell("rows")[key]["count"] for key in keys]
        assert not any(count.get() for count in counts)
        turns = itertools.cycle(counts)
        yield lambda: next(turns).update(lambda count: count + 1)
        made = rt.stats()["store_commits"]
        assert rt.stats()["data_reads"] == len(keys)
    with quiesce.open(url, space=space) as rt:
        assert sum(rt.cell("rows")[key]["count"].get() for key in keys) == made


def rows(urls: dict[str, str], sizes: tuple[int, int], rounds: int, seconds: float) -> None:
    table = []
    for kind, url in urls.items():
        with ExitStack() as stack:
            steps = {}
            for name, size in zip(("small", "large"), sizes, strict=True):
                batches = fill(url, name, size)
                steps[name] = stack.enter_context(one_row(url, name, size))
            small, large = interleaved(steps, rounds, seconds).values()
        batch = statistics.median(batches)
        table.append((kind, small * 1e6, large * 1e6, large / small, batch * 1e3))
    header = ["store", *(f"one of {size:,} rows, µs" for size in sizes), "ratio"]
    show(
        "Updating one row, and adding many in one transaction",
        [*header, f"adding {min(BATCH, sizes[1]):,} rows, ms"],
        table,
    )


def main() -> None:
    quick = is_quick(__doc__)
    rounds, seconds = (1, 0.01) if quick else (15, 0.1)
    with ExitStack() as stack:
        urls = {kind: stack.enter_context(empty_store(kind)) for kind in STORES}
        commits(urls, rounds, seconds)
        latency(urls, 3 if quick else 300)
        rows(urls, (10, 100) if quick else (1000, 1_000_000), rounds, seconds)


if __name__ == "__main__":
    main()
