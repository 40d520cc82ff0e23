"""Never run: test_typing.py hands it to type checkers. Each `# wrong` line must be an error."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, assert_type

import quiesce
from quiesce import Cell, Computed, Intent, Stream, Subscription


@dataclass
class Order:
    qty: int


rt = quiesce.open()
orders = rt.cell("orders", default={}, type=dict[str, Order])
count = rt.cell("count", type=int)

assert_type(orders, Cell[dict[str, Order]])
assert_type(orders["a17"], Cell[Order])
assert_type(orders["a17"].get(), Order)
assert_type(orders["a17"].get(None), Order | None)
assert_type(orders["a17"]["qty"], Cell[Any])
assert_type(rt.cell("days", type=dict[int, list[float]])[1][0], Cell[float])
assert_type(rt.cell("untyped", default={}), Cell[Any])
assert_type(rt.result("total", type=int), Cell[int])
assert_type(count.update(lambda n: n + 1), int)
assert_type(count.pull(), int)
assert_type(count.changes(), AsyncIterator[int])
assert_type(rt.transact(lambda: count.get()), int)
maybe: Cell[int | None] = rt.cell("maybe", type=int | None)


@rt.computed
def sizes() -> dict[str, int]:
    return {key: order.qty for key, order in orders.get().items()}


@rt.piece("shop").computed(debounce=1, writes=[count])
def label() -> str:
    return "shop"


@rt.effect(throttle=1)
def report() -> None:
    print(label.get())


@rt.handler
def place(order: Order) -> int:
    return order.qty


assert_type(sizes, Computed[dict[str, int]])
assert_type(sizes["a17"], Cell[int])
assert_type(label, Computed[str])
assert_type(report, Subscription)
assert_type(place, Stream[Order, int])
assert_type(place.send(Order(1)), Intent[int])
assert_type(place.send(Order(1)).result(), int)


async def main() -> None:
    async with rt:
        assert_type(await count.aget(), int)
        assert_type(await rt.atransact(lambda: label.get()), str)
        assert_type(await (await place.asend(Order(1))), int)


count.set("many")  # wrong
orders["a17"].set(7)  # wrong
orders["a17"] = Order(1)  # wrong
label.get() + 1  # wrong
place.send("tea")  # wrong
quiesce.opne()  # wrong
