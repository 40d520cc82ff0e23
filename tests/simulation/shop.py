"""The shop as an application. `plain.Shop` has a method for each of its operations."""

from tests.simulation.plain import CREDIT, DELIVERY, OPENING, SKUS

from quiesce import Drop
from quiesce_plugins import keyed
from quiesce_plugins.cfc import label

STREAMS = ("place", "restock", "notify", "refund")


class EmptyOrder(Exception):
    pass


class Shop:
    def __init__(self, rt):
        self.rt = rt
        self.cells = {name: rt.cell(name) for name in OPENING}
        self.derived = _computations(rt, self.cells)
        self.streams = {name: rt.handler(getattr(self, name), name=name) for name in STREAMS}

    # Each of these is a handler, and is also called in ordinary transactions.

    def place(self, order):
        stock = self.cells["stock"][order["sku"]]
        if self.derived["revenue"].get() > CREDIT or stock.get() < order["qty"]:
            raise Drop("not now")
        self.cells["orders"][order["name"]].set(order)
        left = stock.update(lambda count: count - order["qty"])
        if left < 3:
            self.streams["restock"].send({"name": f"after {order['name']}", "sku": order["sku"]})
        if order["qty"] == 0:
            raise EmptyOrder  # late, so that there are writes to take back
        return left

    def restock(self, delivery):
        self.cells["deliveries"][delivery["name"]].set(delivery["sku"])
        return self.cells["stock"][delivery["sku"]].update(lambda count: count + DELIVERY)

    def notify(self, notice):
        self.cells["outbox"][notice["name"]].set(self.cells["emails"][notice["customer"]].get())

    def refund(self, request):
        names = sorted(self.cells["orders"].keys())
        if not names:
            raise Drop("nothing to refund")
        order = self.cells["orders"][names[0]].get()
        self.cells["orders"][names[0]].delete()
        self.cells["stock"][order["sku"]].update(lambda count: count + order["qty"])
        return order["name"]

    # Each of these is one call.

    def set_price(self, sku, price):
        self.cells["prices"][sku].set(price)

    def raise_price(self, sku):
        return self.cells["prices"][sku].update(lambda price: price + 1)

    def set_email(self, customer, email):
        self.cells["emails"][customer].set(email)

    def protect(self, customer):
        label(self.cells["emails"][customer], "pii")

    def read(self, name):
        return self.derived[name].get()


def _computations(rt, cells):
    orders, prices, emails, stock = (cells[n] for n in ("orders", "prices", "emails", "stock"))
    totals = keyed.map(orders, lambda o: o["qty"] * prices[o["sku"]].get(), name="totals")
    groups = keyed.group_by(orders, lambda order: order["customer"], name="groups")
    revenue = keyed.sum(totals, name="revenue")
    count = keyed.count(orders, name="count")
    mailing = rt.computed(
        lambda: [emails[who].get() for who in sorted(groups.keys())], name="mailing"
    )
    scarce = rt.cell("scarce")

    @rt.computed(writes=[scarce])
    def list_scarce():
        scarce.set([sku for sku in SKUS if stock[sku].get() < 4])

    return {
        "scarce": scarce,
        "totals": totals,
        "large": keyed.filter(totals, lambda total: total > 8, name="large"),
        "groups": groups,
        "units": keyed.map(groups, lambda rows: sum(o["qty"] for o in rows.values()), name="units"),
        "revenue": revenue,
        "count": count,
        "peak": keyed.reduce(totals, max, initial=0, name="peak"),
        "report": rt.computed(lambda: [count.get(), revenue.get()], name="report"),
        "mailing": mailing,
        "audience": rt.computed(lambda: len(mailing.get()), name="audience", declassify=["pii"]),
    }
