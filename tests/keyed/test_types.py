"""Typed rows, keys and results."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated

import msgspec
import pytest

from quiesce import InvalidValueError
from quiesce_plugins import keyed


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Order:
    price: Decimal
    day: date
    size: Size = Size.SMALL


ONE = Order(Decimal("1.50"), date(2030, 1, 1))
TWO = Order(Decimal("2.25"), date(2030, 1, 2), Size.LARGE)


@pytest.fixture
def orders(rt):
    orders = rt.cell("orders", type=dict[str, Order])
    orders.set({"a": ONE, "b": TWO})
    return orders


def test_rows_stay_typed_through_a_pipeline(orders):
    late = keyed.filter(orders, lambda order: order.day.day > 1)
    groups = keyed.group_by(orders, lambda order: order.size)
    spend = keyed.map(groups, lambda rows: sum(o.price for o in rows.values()), type=Decimal)
    assert late.get() == {"b": TWO}
    assert groups.get() == {"small": {"a": ONE}, "large": {"b": TWO}}
    assert groups["large"]["b"]["day"].get() == TWO.day
    assert keyed.sum(spend).get() == Decimal("3.75")
    assert keyed.reduce(orders, lambda x, y: max(x, y, key=lambda o: o.price)).get() == TWO


def test_three_ways_to_type_a_result(orders):
    def day(order) -> date:
        return order.day

    for days in (
        keyed.map(orders, day),
        keyed.map(orders, lambda order: order.day, type=date),
        keyed.map(orders, lambda order: order.day, type=dict[str, date]),
    ):
        assert days.get() == {"a": ONE.day, "b": TWO.day}
    with pytest.raises(InvalidValueError, match="is a date"):
        keyed.map(orders, lambda order: order.day)["a"].get()


def test_a_row_may_be_changed_and_returned(orders):
    def doubled(order) -> Order:
        order.price *= 2
        return order

    assert keyed.map(orders, doubled)["a"]["price"].get() == Decimal("3.00")
    assert orders["a"].get() == ONE


def test_keys_keep_their_type(rt):
    rows = rt.cell("rows", type=dict[int, int])
    rows.set({1: 10, 2: 20})
    added = keyed.map(rows, lambda key, row: key + row, with_key=True)
    assert added.get() == {1: 11, 2: 22}
    assert added[2].get() == 22
    assert keyed.filter(added, lambda key, row: key == 1, with_key=True).get() == {1: 11}
    assert keyed.group_by(rows, lambda row: "all").get() == {"all": {1: 10, 2: 20}}


def test_a_row_that_misfits_fails_alone(rt, orders):
    prices = keyed.map(orders, lambda order: str(order.price))
    rt.cell("orders")["a"]["day"].set("never")
    with pytest.raises(InvalidValueError, match=r"orders.*a.*day"):
        prices["a"].get()
    assert prices["b"].get() == "2.25"


@pytest.mark.parametrize(
    ("kind", "row", "expected"),
    [(bool, True, 2), (Annotated[int, msgspec.Meta(le=5)], 5, 10), (float | None, 0.5, 1.0)],
)
def test_a_sum_need_not_fit_the_type_of_its_rows(rt, kind, row, expected):
    rows = rt.cell("rows", type=dict[str, kind])
    rows.set({"a": row, "b": row})
    assert repr(keyed.sum(rows).get()) == repr(expected)


def test_reduce_with_an_initial_value_over_decimals(rt):
    rows = rt.cell("rows", default={}, type=dict[str, Decimal])
    peak = keyed.reduce(rows, max, initial=0)
    assert peak.get() == 0
    rows["a"].set(Decimal("0.5"))
    assert peak.get() == Decimal("0.5")


def test_a_new_return_type_reaches_readers_after_a_restart(open_runtime):
    for kind in (str, Decimal):
        with open_runtime() as rt:
            rt.cell("rows").set({"a": "1.5"})

            def convert(row, kind=kind):
                return kind(row)

            convert.__annotations__["return"] = kind
            converted = keyed.map(rt.cell("rows"), convert, name="converted")
            shown = rt.computed(lambda rows=converted: repr(rows["a"].get()), name="shown")
            assert shown.get() == repr(kind("1.5"))
