"""Made the files beside it: a store of format 1 with every kind of record, on both backends.

They are never made again, and this script refuses to: they stand for what users have on disk.

    lmdb.txt     a key and its value on each line
    redis.txt    a command on each line
    space.dump   what `quiesce dump` wrote of the default space
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import lmdb
import redis

import quiesce
from quiesce.testing import ManualClock, RedisServer
from quiesce_backends.lmdb import LmdbBackend
from quiesce_backends.redis import RedisBackend
from quiesce_plugins import keyed
from quiesce_plugins.cfc import any_of, label
from quiesce_plugins.spans import Pipeline, Span
from quiesce_plugins.tasks import task

HERE = Path(__file__).parent
START = 1_700_000_000.0
LONG = "long " * 40
OTHER_SPACE = "a space: {é}"
VALUES = {
    "none": None,
    "booleans": [True, False],
    "integers": [0, -1, 2**63 - 1, -(2**63)],
    "floats": [1.0, -0.5, float("inf")],
    "text": "é\0\N{TEACUP WITHOUT HANDLE}",
    "bytes": b"\x00\xff",
    "nested": {"a": [{}, []]},
    "": "the empty key",
    LONG: "a key too long for LMDB",
}


def days(first, end):
    return Span(datetime(2013, 2, first, tzinfo=UTC), datetime(2013, 2, end, tzinfo=UTC))


def computations(rt):
    orders, prices, users = rt.cell("orders"), rt.cell("prices"), rt.cell("users")
    copy = rt.cell("copy")
    totals = keyed.map(orders, lambda o: o["qty"] * prices[o["sku"]].get(), name="totals")
    return [
        totals,
        keyed.filter(totals, lambda total: total > 5, name="large"),
        keyed.sum(totals, name="revenue"),
        rt.computed(lambda: [totals["a"].get(), prices.keys()], name="summary", throttle=1),
        rt.piece("mail").computed(lambda: users["ann"]["email"].get().upper(), name="address"),
        rt.computed(lambda: copy.set(prices["tea"].get()), name="copier", writes=[copy]),
        rt.computed(lambda: rt.computed(lambda: 1, name="child").get(), name="parent"),
    ]


def streams(rt, charge):
    @rt.handler
    def sell(count):
        if count == 0:
            raise quiesce.Drop("nothing to sell")
        rt.cell("sold", default=[]).append(count)
        return 12 // (count + 1)

    return SimpleNamespace(sell=sell, charge=task(rt, name="charge", backoff=500)(charge))


def pipeline(rt, work, version="2"):
    pipe = Pipeline(rt, "weather", lease=30)
    raw = pipe.source("raw")
    daily = pipe.step(inputs=[raw], grain="day", name="daily", version=version)(work)
    return SimpleNamespace(pipe=pipe, raw=raw, daily=daily)


def fill(url, backend, save):
    """Calls `save` in the middle of a job and of an append, as if the process died there."""
    clock = ManualClock(START)
    with quiesce.open(url, space=OTHER_SPACE) as rt:
        rt.cell("scalar").set("of another space")
    with closing(backend(url, "default")) as leases:
        assert leases.acquire("kept", "its holder", 100 * 365 * 86400)

    def decline(order):
        raise ConnectionError("the bank is away")

    with quiesce.open(url, clock=clock) as rt:
        rt.cell("values").set(VALUES)
        for name, value in {"scalar": 7, "list": [1, 2], "empty": {}, LONG: 1}.items():
            rt.cell(name).set(value)
        rt.cell("prices").set({"tea": 3, "jam": 5})
        rt.cell("orders").set({"a": {"sku": "tea", "qty": 1}, "b": {"sku": "jam", "qty": 2}})
        users = rt.cell("users")
        users.set({"ann": {"email": "ann@example.org", "age": 30}})
        label(users, "pii", at=("*", "email"))
        label(users["bob"], any_of("hr", "legal"))
        rt.transact(lambda: rt.cell("derived")["to"].set(users["ann"]["email"].get()))
        nodes = computations(rt)
        rt.cell("links").set({"qty": rt.cell("orders")["b"]["qty"], "revenue": nodes[2]})
        for node in nodes:
            node.get()
        served = streams(rt, decline)
        for name, count in [("done", 2), ("dropped", 0), ("errored", -1)]:
            served.sell.send(count, id=name)
        served.charge.send("a", id="postponed")
        rt.idle()

    with quiesce.open(url, clock=clock) as rt:
        sell = rt.stream("sell")
        with rt.transaction():
            sell.send(5, id="z first")
            sell.send(3, id="y second")
        sell.send(1, id="x third")
        sell.send(11, id="delayed", delay=100)
        sell.send(9, id="expiring", ttl=1)
        rt.transact(lambda: rt.stream("greet").send(rt.cell("derived")["to"].get(), id="labelled"))

    with quiesce.open(url, clock=clock) as rt:
        pipeline(rt, print, version="1")

    def work(span):
        if span == days(2, 3):
            raise OSError("the disk is away")
        if span == days(3, 4):
            save()

    with quiesce.open(url, clock=clock) as rt, quiesce.open(url, clock=clock) as publisher:
        spans = pipeline(rt, work)
        with spans.raw.append(days(1, 5), rewrite=False):
            pass
        raw = Pipeline(publisher, "weather", lease=30).source("raw")
        with raw.append(days(9, 10), rewrite=False):
            spans.pipe.work(until_idle=True)


def write_lines(name, lines):
    with (HERE / name).open("x", encoding="ascii") as file:
        file.writelines(f"{line!a}\n" for line in lines)


def make_lmdb():
    with tempfile.TemporaryDirectory() as live, tempfile.TemporaryDirectory() as copy:
        fill(
            f"lmdb://{live}?log_commits=3",
            LmdbBackend,
            lambda: shutil.copy(Path(live, "data.mdb"), copy),
        )
        with lmdb.open(copy) as environment, environment.begin() as transaction:
            # Without the leases of the process that died, as if they had lapsed.
            write_lines(
                "lmdb.txt", [row for row in transaction.cursor() if b"\xfen$" not in row[0]]
            )
        dump = ["dump", str(HERE / "space.dump"), "--store", copy]
        subprocess.run([sys.executable, "-m", "quiesce_plugins.cli", *dump], check=True)


def redis_commands(client):
    for key in sorted(client.keys()):
        if client.type(key) == b"hash":
            yield from (("HSET", key, *field) for field in sorted(client.hgetall(key).items()))
        elif client.type(key) == b"stream":
            for number, fields in client.xrange(key):
                yield "XADD", key, number, *[each for field in fields.items() for each in field]
        elif client.pttl(key) < 0:
            yield "SET", key, client.get(key)
        elif b":l:$" not in key:
            yield "SET", key, client.get(key), "PX", client.pttl(key)


def make_redis():
    with RedisServer() as server, redis.Redis.from_url(server.url) as client:
        fill(
            f"{server.url}?log_commits=3",
            RedisBackend,
            lambda: write_lines("redis.txt", redis_commands(client)),
        )


if __name__ == "__main__":
    make_lmdb()
    make_redis()
