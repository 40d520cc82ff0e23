"""Typed cells: conversion both ways, validation, and types that evolve."""

import enum
import re
from collections import deque
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID

import msgspec
import pydantic
import pytest
from tests.core.traces import Trace, watch

from quiesce import Cell, ConfigError, InvalidValueError

NOON = datetime(2013, 2, 12, 12, tzinfo=UTC)
T = TypeVar("T")


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class DataOrder:
    placed: datetime
    price: Decimal
    qty: int = 1


class DictOrder(TypedDict):
    placed: datetime
    price: Decimal
    qty: NotRequired[int]


class StructOrder(msgspec.Struct):
    placed: datetime
    price: Decimal
    qty: int = 1


class ModelOrder(pydantic.BaseModel):
    placed: datetime
    price: Decimal
    qty: int = 1


STORED = {"placed": "2013-02-12T12:00:00Z", "price": "1.10", "qty": 2}


@pytest.fixture(params=[DataOrder, DictOrder, StructOrder, ModelOrder])
def kind(request):
    return request.param


@pytest.fixture
def order(kind):
    return kind(placed=NOON, price=Decimal("1.10"), qty=2)


@pytest.fixture
def orders(rt, kind):
    return rt.cell("orders", type=dict[str, kind])


def refused(text):
    return pytest.raises(InvalidValueError, match=re.escape(text))


def test_a_record_is_stored_plain_and_comes_back_typed(rt, open_runtime, orders, kind, order):
    orders.set({"a17": order})
    assert rt.cell("orders").get() == {"a17": STORED}
    assert open_runtime().cell("orders", type=dict[str, kind]).get() == {"a17": order}


def test_child_cells_convert_both_ways(rt, orders, order):
    orders["a17"].set(order)
    assert orders["a17"].get() == order
    assert orders["a17"]["placed"].get() == NOON
    assert orders["a17"]["price"].update(lambda price: price * 2) == Decimal("2.20")
    assert rt.cell("orders")["a17"]["price"].get() == "2.20"


def test_a_misfit_names_its_path_and_stores_nothing(rt, orders, order):
    orders["a17"].set(order)
    with refused('orders["a17"]["qty"]'):
        orders["a17"]["qty"].set("many")
    with refused('orders["b"]["placed"]'):
        orders.set({"b": STORED | {"placed": "soon"}})
    with refused('orders["b"]["price"]'):
        orders["b"].set({"placed": NOON})
    with refused('orders["b"]'):
        orders["b"].set(7)
    assert rt.cell("orders").get() == {"a17": STORED}


def test_a_misspelt_field_is_refused_and_the_real_ones_are_listed(rt, orders, order):
    orders["a17"].set(order)
    for cell in (orders["a17"]["qyt"], orders["a17"]["qyt"]["deeper"]):
        with pytest.raises(InvalidValueError, match=r"'qyt' is not a field.*placed, price, qty"):
            cell.set(3)
    assert rt.cell("orders").get() == {"a17": STORED}


def test_stored_data_that_does_not_fit_names_its_path_and_can_be_mended(rt, orders, order):
    rt.cell("orders").set({"a17": STORED | {"qty": "many"}, "b": STORED})
    with refused('orders["a17"]["qty"]') as raised:
        orders.get()
    assert isinstance(raised.value, ValueError)
    assert orders["b"].get() == order
    orders["a17"].set(order)
    assert orders.get() == {"a17": order, "b": order}


@pytest.mark.parametrize("kind", [DataOrder, StructOrder, ModelOrder])
def test_a_missing_field_takes_its_default(rt, orders):
    rt.cell("orders")["old"].set({"placed": STORED["placed"], "price": "1"})
    assert orders["old"].get().qty == 1
    assert orders["old"]["qty"].get() == 1
    assert orders["absent"]["qty"].get(None) is None
    assert orders["old"]["qty"].update(lambda qty: qty + 1) == 2


def test_a_typed_write_keeps_fields_that_the_type_does_not_know(rt, orders, kind):
    raw = rt.cell("orders")
    raw.set({"a17": STORED | {"gift": True}, "gone": STORED | {"gift": False}})
    orders["a17"].set(kind(placed=NOON, price=Decimal("1.10"), qty=3))
    assert raw["a17"].get() == STORED | {"qty": 3, "gift": True}
    orders.update(lambda found: {"a17": found["a17"]})
    assert raw.get() == {"a17": STORED | {"qty": 3, "gift": True}}
    assert orders["a17"]["gift"].get() is True


def test_unknown_fields_move_with_their_items_in_a_list(rt, kind, order):
    raw = rt.cell("queue")
    raw.set([STORED | {"qty": n, "note": f"#{n}"} for n in (5, 6, 7)])
    rt.cell("queue", type=list[kind]).update(lambda items: [order, *reversed(items)])
    assert raw.get() == [STORED, *[STORED | {"qty": n, "note": f"#{n}"} for n in (7, 6, 5)]]


def test_a_field_that_another_runtime_adds_meanwhile_survives(rt, open_runtime, orders, order):
    orders["a17"].set(order)
    open_runtime().cell("orders")["a17"]["gift"].set(True)
    orders["a17"].set(order)
    assert rt.cell("orders")["a17"].get() == STORED | {"gift": True}


@pytest.mark.parametrize("kind", [DataOrder, StructOrder, ModelOrder])
def test_changing_a_record_that_was_read_reaches_nothing(orders, order):
    orders["a17"].set(order)
    mine = orders["a17"].get()
    mine.qty = "many"
    assert orders["a17"].get() == order
    with refused('orders["a17"]["qty"]'):
        orders["a17"].set(mine)


def test_a_return_annotation_converts_and_validates(rt, kind, order):
    given = rt.cell("given", default=2)

    @rt.computed
    def latest() -> kind:
        return {"placed": NOON, "price": Decimal("1.10"), "qty": given.get()}

    assert latest.get() == order
    assert latest["placed"].get() == NOON
    given.set("many")
    with refused('latest["qty"]'):
        latest.get()


def test_an_equal_typed_result_stops_a_change(rt):
    moment = rt.cell("moment", default=NOON, type=datetime)
    trace = Trace(rt)

    @rt.computed
    def day() -> "date":
        return moment.get().date()

    trace.effect("show", day.get)
    moment.set(NOON + timedelta(hours=1))
    assert trace.take() == ["show"]
    moment.set(NOON + timedelta(days=1))
    assert (trace.take(), day.get()) == (["show"], date(2013, 2, 13))


class Point(NamedTuple):
    x: float
    y: float = 0.0


@dataclass
class Box(Generic[T]):
    item: T


@dataclass
class Tree:
    size: Size
    branches: "list[Tree]" = field(default_factory=list)


class Cat(msgspec.Struct, tag=True, rename="camel"):
    lives_left: int


class Dog(msgspec.Struct, tag=True):
    tricks: int


class Aliased(pydantic.BaseModel):
    user_id: UUID = pydantic.Field(alias="userId")
    blob: bytes


ID = UUID(int=7)
FORMS = [
    (datetime, NOON.astimezone(timezone(timedelta(hours=-5))), "2013-02-12T07:00:00-05:00"),
    (datetime, datetime(2013, 2, 12), "2013-02-12T00:00:00"),
    (date, date(2013, 2, 12), "2013-02-12"),
    (time, time(7, 30), "07:30:00"),
    (timedelta, timedelta(days=1, seconds=5), "P1DT5S"),
    (Decimal, Decimal("0.10"), "0.10"),
    (UUID, ID, str(ID)),
    (Size, Size.LARGE, "l"),
    (bytes, b"\xff", b"\xff"),
    (Literal["a", "b"], "b", "b"),
    (NewType("Day", date), date(2013, 2, 12), "2013-02-12"),
    (date | None, None, None),
    (int | str, "1", "1"),
    (set[str], {"b", "a"}, ["a", "b"]),
    (frozenset[Size], frozenset(Size), ["l", "s"]),
    (deque[int], deque([2, 1]), [2, 1]),
    (tuple[int, Size], (1, Size.SMALL), [1, "s"]),
    (tuple[int, ...], (1, 2), [1, 2]),
    (dict[int, str], {7: "x"}, {"7": "x"}),
    (dict[date, Size], {date(2013, 2, 12): Size.SMALL}, {"2013-02-12": "s"}),
    (Point, Point(1.0, 2.0), [1.0, 2.0]),
    (Box[UUID], Box(ID), {"item": str(ID)}),
    (
        Tree,
        Tree(Size.LARGE, [Tree(Size.SMALL)]),
        {"size": "l", "branches": [{"size": "s", "branches": []}]},
    ),
    (
        list[Cat | Dog],
        [Dog(1), Cat(9)],
        [{"type": "Dog", "tricks": 1}, {"type": "Cat", "livesLeft": 9}],
    ),
    (Aliased, Aliased(userId=ID, blob=b"\xff"), {"userId": str(ID), "blob": b"\xff"}),
]


def test_each_type_has_a_plain_stored_form_and_comes_back_equal(rt, open_runtime):
    other = open_runtime()
    for index, (annotation, value, stored) in enumerate(FORMS):
        rt.cell(str(index), type=annotation).set(value)
        assert other.cell(str(index)).get() == stored, annotation
        found = other.cell(str(index), type=annotation).get()
        assert found == value and isinstance(found, type(value)), annotation


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, True),
        (int, 1.5),
        (int, "1"),
        (int, 2**64),
        (str, None),
        (bool, 1),
        (date, NOON),
        (Size, "xl"),
        (Literal["a"], "b"),
        (list[str], "abc"),
        (tuple[int, int], (1, 2, 3)),
        (dict[int, str], {"seven": "x"}),
        (Annotated[int, msgspec.Meta(ge=0)], -1),
        (Annotated[list[int], msgspec.Meta(max_length=1)], [1, 2]),
        (Annotated[int, pydantic.Field(ge=0)], -1),
        (Cat | Dog, {"type": "Fish"}),
    ],
)
def test_what_does_not_fit_is_refused(rt, annotation, value):
    with refused("thing"):
        rt.cell("thing", type=annotation).set(value)
    assert not rt.cell("thing").exists()


def test_a_float_cell_takes_an_int_as_a_float(rt):
    cell = rt.cell("speed", default=0.0, type=float)
    seen = watch(cell)
    cell.set(1)
    cell.set(1.0)
    assert list(map(repr, seen)) == ["0.0", "1.0"]


def test_typed_keys_work_in_paths_and_in_keys(rt):
    sales = rt.cell("sales", default={}, type=dict[date, list[Decimal]])
    sales[date(2013, 2, 12)].append(Decimal("2.50"))
    assert sales.keys() == [date(2013, 2, 12)]
    assert rt.cell("sales").get() == {"2013-02-12": ["2.50"]}
    with refused("cannot have the key 'someday'"):
        sales["someday"]
    with refused('sales["2013-02-12"][-1]'):
        sales[date(2013, 2, 12)].append("free")


def test_a_union_s_child_is_checked_against_the_members_that_have_it(rt):
    pet = rt.cell("pet", type=Cat | Dog)
    pet.set(Cat(9))
    pet["lives_left"].set(8)
    with refused("should be int"):
        pet["lives_left"].set("few")
    with refused("'wings' is not a field"):
        pet["wings"].set(2)
    assert pet.get() == Cat(8)


def test_a_union_refuses_what_it_would_read_back_as_another_member(rt):
    first, second = (make_dataclass(name, [("n", int)]) for name in ("First", "Second"))
    with refused("would be read back as a First"):
        rt.cell("either", type=first | second).set(second(1))


def test_a_model_that_allows_extra_fields_may_write_and_drop_them(rt):
    class Loose(pydantic.BaseModel, extra="allow"):
        n: int

    cell = rt.cell("loose", type=Loose)
    cell.set(Loose(n=1, old=2))
    cell["new"].set(3)
    assert cell.get() == Loose(n=1, old=2, new=3)
    cell.set(Loose(n=1))
    assert rt.cell("loose").get() == {"n": 1}


def test_a_typed_field_may_hold_a_link(rt, order, kind):
    invoice = rt.cell("invoice", type=make_dataclass("Invoice", [("order", Cell[kind])]))
    target = rt.cell("order", type=kind)
    target.set(order)
    invoice.set({"order": target})
    assert invoice.get().order == target
    assert invoice["order"].get() == order
    assert invoice["order"]["placed"].get() == NOON


def test_a_default_is_checked_against_the_type(rt):
    with refused('stock["tea"] should be int, not str'):
        rt.cell("stock", default={"tea": "some"}, type=dict[str, int])


class Opaque:
    pass


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (list[Opaque], "Opaque has no stored form"),
        (dict[tuple[int, int], int], "keys are stored as text"),
        ("int", "pass the type itself"),
        (7, "7 is not a type"),
        (make_dataclass("Vague", [("x", "Nowhere")]), "Vague.x cannot be resolved"),
    ],
)
def test_a_type_that_cannot_be_stored_is_refused_when_it_is_declared(rt, annotation, cause):
    with pytest.raises(ConfigError, match=cause):
        rt.cell("thing", type=annotation)


def test_annotations_in_strings_may_name_local_classes(rt):
    @dataclass
    class Inner:
        day: "date"

    @dataclass
    class Outer:
        inner: "Inner"

    @rt.computed
    def nested() -> "list[Outer]":
        return [Outer(Inner(NOON.date()))]

    assert nested[0]["inner"].get() == Inner(NOON.date())


def test_an_annotation_that_only_type_checkers_can_resolve_leaves_the_result_untyped(rt):
    @rt.computed
    def pair() -> "OnlyForCheckers":  # noqa: F821
        return (1, 2)

    assert pair.get() == [1, 2]
