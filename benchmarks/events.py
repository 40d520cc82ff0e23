"""Events: how fast a backlog drains, memory over many sends, and what a handler's reads cost."""

import gc
import os
import statistics
import sys
import time

from harness import empty_store, is_quick, show

import quiesce
from quiesce.backend import Commit


def drain(url, count):
    """Events a second, for a new runtime that finds them waiting. Each updates one counter."""
    with quiesce.open(url, serve=False) as sender:
        stream = sender.stream("add")
        before = sender.cell("total", default=0).get()
        for _ in range(count // 100):
            with sender.transaction():
                for _ in range(100):
                    last = stream.send(1)
        with quiesce.open(url) as server:
            total = server.cell("total", default=0)
            started = time.perf_counter()
            server.handler(lambda amount: total.update(lambda old: old + amount), name="add")
            server.start().idle()
            seconds = time.perf_counter() - started
            commits = server.stats()["store_commits"]
        assert last.result() == sender.cell("total").get() == before + count
    return count / seconds, count / commits


def raw_commits(url, count):
    """Commits a second of one small entry, straight to the backend."""
    with quiesce.open(url, space="raw") as rt:
        backend = rt.host.backend
        cursor = backend.load(()).cursor
        started = time.perf_counter()
        for _ in range(count):
            token = os.urandom(14)
            sequence = backend.commit(Commit(token, cursor, [("raw", "", b"\x01")]))
            cursor = type(cursor)(sequence, token)
        return count / (time.perf_counter() - started)


def draining(count, rounds):
    rows = []
    for kind in ("lmdb", "redis"):
        with empty_store(kind) as url:
            samples = [(*drain(url, count), raw_commits(url, count // 20)) for _ in range(rounds)]
        rate, wave, raw = map(statistics.median, zip(*samples, strict=True))
        rows.append([kind, rate, wave, raw, rate / raw])
    header = ["store", "events/s", "events a commit", "raw commits/s", "ratio"]
    show(f"Draining a backlog of {count:,}", header, rows)


def memory(count):
    """Sends in transactions of 100, served as they come. The store is outside Python's heap."""
    rows, step = [], count // 4
    with empty_store("lmdb") as url, quiesce.open(f"{url}?sync=false") as rt:
        total = rt.cell("total", default=0)
        add = rt.handler(lambda amount: total.update(lambda old: old + amount), name="add")
        for sent in range(100, count + 1, 100):
            with rt.transaction():
                for _ in range(100):
                    add.send(1)
            rt.idle()
            if sent % step == 0 or sent == count // 10:
                gc.collect()
                rows.append([sent, sys.getallocatedblocks()])
        assert total.get() == count
    rows = [[*row, row[1] / rows[0][1]] for row in rows]
    show("Memory over sends that nobody waits for", ["sends", "live blocks", "ratio"], rows)


def read_share(url, width, count):
    """Seconds for each event: from send to result, in the handler's read, and in users' code.

    The handler reads a sum of `width` computations, one of whose inputs has just changed.
    """
    spent = {"latency": 0.0, "read": 0.0, "functions": 0.0}

    def timed(what, fn):
        started = time.perf_counter()
        result = fn()
        spent[what] += time.perf_counter() - started
        return result

    with quiesce.open(url) as rt:
        inputs = rt.cell("inputs", default={})
        cells = [inputs[str(index)] for index in range(width)]
        parts = [rt.computed(lambda cell=cell: cell.get(0) * 2) for cell in cells]
        total = rt.computed(lambda: timed("functions", lambda: sum(part.get() for part in parts)))
        quote = rt.handler(lambda _: timed("read", total.get), name="quote")
        quote.send().result()
        spent.update(dict.fromkeys(spent, 0.0))
        for number in range(1, count + 1):
            cells[0].set(number)
            assert timed("latency", lambda: quote.send().result()) == 2 * number
    return {what: seconds / count for what, seconds in spent.items()}


def reading(count):
    rows = []
    for kind in ("lmdb", "redis"):
        with empty_store(kind) as url:
            for width in (1, 10, 100):
                spent = read_share(url, width, count)
                latency, read = spent["latency"], spent["read"]
                shares = [100 * part / latency for part in (read, read - spent["functions"])]
                rows.append([kind, width, latency * 1e6, read * 1e6, *shares])
    header = [
        "store",
        "computations",
        "latency, µs",
        "read, µs",
        "read, %",
        "less the sum's run, %",
    ]
    show("Bringing a handler's reads up to date, as a share of send to result", header, rows)


if __name__ == "__main__":
    quick = is_quick(__doc__)
    draining(*((200, 1) if quick else (20_000, 3)))
    reading(5 if quick else 300)
    memory(2000 if quick else 1_000_000)
