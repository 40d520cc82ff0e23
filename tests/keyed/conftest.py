from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from quiesce_plugins import keyed

ORDERS = {
    "a": {"customer": "ann", "sku": "tea", "qty": 1},
    "b": {"customer": "ann", "sku": "jam", "qty": 2},
    "c": {"customer": "bob", "sku": "tea", "qty": 300},
}


class Calls:
    """Declares operators whose functions record the keys that they are called for."""

    def __init__(self):
        self._queue = SimpleQueue()  # no fingerprint can see into it, hence version=

    def declare(self, operator, source, fn, name, **options):
        queue = self._queue

        def spy(key, row):
            queue.put(f"{name}:{key}")
            return fn(row)

        return operator(source, spy, with_key=True, name=name, **{"version": 1, **options})

    def take(self):
        """The calls since the last time, sorted."""
        return sorted(self._queue.get() for _ in range(self._queue.qsize()))


@pytest.fixture
def calls():
    return Calls()


@pytest.fixture
def declare_shop(calls):
    def declare_shop(rt):
        orders, prices = rt.cell("orders", default={}), rt.cell("prices", default={})
        totals = calls.declare(
            keyed.map, orders, lambda o: o["qty"] * prices[o["sku"]].get(), "totals"
        )
        groups = calls.declare(keyed.group_by, orders, lambda o: o["customer"], "groups")
        return SimpleNamespace(
            rt=rt,
            orders=orders,
            prices=prices,
            totals=totals,
            groups=groups,
            large=calls.declare(keyed.filter, totals, lambda total: total > 1000, "large"),
            units=calls.declare(
                keyed.map, groups, lambda rows: sum(o["qty"] for o in rows.values()), "units"
            ),
            revenue=keyed.sum(totals, name="revenue"),
            count=keyed.count(orders, name="count"),
            peak=keyed.reduce(totals, max, initial=0, name="peak"),
        )

    return declare_shop


@pytest.fixture
def cold_shop(rt, declare_shop):
    """Three orders and two prices, with nothing computed yet."""
    shop = declare_shop(rt)
    shop.orders.set(ORDERS)
    shop.prices.set({"tea": 4, "jam": 5})
    return shop


@pytest.fixture
def read_all():
    names = ("totals", "large", "groups", "units", "revenue", "count", "peak")
    return lambda shop: {name: getattr(shop, name).get() for name in names}


@pytest.fixture
def shop(cold_shop, calls, read_all):
    read_all(cold_shop)
    calls.take()
    return cold_shop
