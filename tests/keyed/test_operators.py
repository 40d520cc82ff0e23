"""What each operator gives, and exactly which keys run for a change."""

import math
import operator
import random
import tracemalloc
from decimal import Decimal

import pytest

from quiesce import ConfigError, InvalidValueError, MissingError, ReadOnlyError
from quiesce_plugins import keyed
from quiesce_plugins.cfc import label, labels


def test_nothing_runs_until_it_is_demanded(cold_shop, calls):
    assert calls.take() == []
    assert cold_shop.revenue.get() == 1214
    assert calls.take() == ["totals:a", "totals:b", "totals:c"]
    cold_shop.orders["a"]["qty"].set(2)
    assert calls.take() == []
    assert cold_shop.rt.stats()["row_runs"] == 3


def test_results(shop, read_all):
    a, b, c = shop.orders.get().values()
    assert read_all(shop) == {
        "totals": {"a": 4, "b": 10, "c": 1200},
        "large": {"c": 1200},
        "groups": {"ann": {"a": a, "b": b}, "bob": {"c": c}},
        "units": {"ann": 3, "bob": 300},
        "revenue": 1214,
        "count": 3,
        "peak": 1200,
    }
    assert shop.groups["ann"]["b"]["qty"].get() == 2
    assert shop.large.keys() == ["c"]
    assert not shop.large["a"].exists()
    with pytest.raises(ReadOnlyError):
        shop.totals["a"].set(1)


def test_a_changed_row_runs_alone(shop, calls, read_all):
    before = shop.rt.stats()["row_runs"]
    shop.orders["b"]["qty"].set(400)
    assert read_all(shop)["large"] == {"b": 2000, "c": 1200}
    assert calls.take() == ["groups:b", "large:b", "totals:b", "units:ann"]
    assert shop.rt.stats()["row_runs"] == before + 4


def test_an_equal_value_goes_no_further(shop, calls):
    shop.orders["a"]["note"].set("gift")
    assert shop.large.get() == {"c": 1200}
    assert calls.take() == ["totals:a"]


def test_setting_the_whole_source_runs_only_what_differs(shop, calls):
    rows = {**shop.orders.get(), "d": {"customer": "cy", "sku": "jam", "qty": 1}}
    del rows["a"]
    shop.orders.set(rows)
    assert shop.totals.get() == {"b": 10, "c": 1200, "d": 5}
    assert calls.take() == ["totals:d"]


def test_a_price_reruns_the_orders_of_its_product(shop, calls):
    shop.prices["tea"].set(1)
    assert shop.revenue.get() == 311
    assert calls.take() == ["totals:a", "totals:c"]
    shop.orders["a"]["sku"].set("jam")
    shop.orders["c"].delete()
    assert shop.revenue.get() == 15
    assert calls.take() == ["totals:a"]
    runs = shop.rt.stats()["runs"]
    shop.prices["tea"].set(2)
    assert shop.revenue.get() == 15
    assert shop.rt.stats()["runs"] == runs


def test_a_row_moves_between_groups_and_an_emptied_one_vanishes(shop, calls):
    shop.orders["c"]["customer"].set("ann")
    assert shop.units.get() == {"ann": 303}
    assert shop.groups.keys() == ["ann"]
    assert calls.take() == ["groups:c", "units:ann"]


def test_a_reader_of_one_key_or_group_wakes_only_for_it(shop):
    totals, groups, keys = [], [], []
    shop.totals["a"].sink(totals.append)
    shop.groups["bob"].sink(lambda rows: groups.append(list(rows)))
    shop.rt.effect(lambda: keys.append(shop.large.keys()))
    shop.orders["b"]["qty"].set(3)
    assert (totals, groups, keys) == ([4], [["c"]], [["c"]])
    shop.orders["a"].set({"customer": "bob", "sku": "tea", "qty": 500})
    assert (totals, groups, keys) == ([4, 2000], [["c"], ["a", "c"]], [["c"], ["a", "c"]])


def test_an_effect_never_sees_operators_out_of_step(shop):
    seen = []
    shop.rt.effect(lambda: seen.append((sum(shop.totals.get().values()), shop.revenue.get())))
    shop.prices["tea"].set(1)
    assert seen == [(1214, 1214), (311, 311)]


def test_an_emptied_source(shop, read_all):
    shop.orders.delete()
    assert list(read_all(shop).values()) == [{}, {}, {}, {}, 0, 0, 0]


@pytest.mark.parametrize("kind", ["nested", "computed", "link"])
def test_other_sources_run_only_the_changed_key(rt, calls, kind):
    rows = rt.cell("shop")["rows"] if kind == "nested" else rt.cell("rows")
    rows.set({"a": 1, "b": 2})
    source = rt.computed(lambda: rows.get()) if kind == "computed" else rows
    if kind == "link":
        source = rt.cell("link")
        source.set(rows)
    doubled = calls.declare(keyed.map, source, lambda n: 2 * n, "m")
    assert doubled.get() == {"a": 2, "b": 4}
    rows["b"].set(3)
    assert doubled.get() == {"a": 2, "b": 6}
    assert calls.take() == ["m:a", "m:b", "m:b"]


def test_a_link_that_is_moved_runs_only_what_differs(rt, calls):
    old, new, link = rt.cell("old"), rt.cell("new"), rt.cell("link")
    old.set({"a": 1, "b": 2})
    new.set({"a": 1, "c": 3})
    link.set(old)
    seen = []
    calls.declare(keyed.map, link, lambda n: -n, "m").sink(seen.append)
    link.set(new)
    old["a"].set(7)
    assert seen == [{"a": -1, "b": -2}, {"a": -1, "c": -3}]
    assert calls.take() == ["m:a", "m:b", "m:c"]


def test_awkward_keys_and_falsy_rows(rt):
    rows = {"": None, "/": 0, "é\0": "", "k" * 4096: False}
    rt.cell("rows").set(rows)
    assert keyed.filter(rt.cell("rows"), lambda row: True, name="all").get() == rows
    assert keyed.map(rt.cell("rows"), lambda row: None, name="none").get() == dict.fromkeys(rows)
    assert keyed.count(rt.cell("rows")).get() == 4
    rt.idle()


def test_an_integer_group_is_text(rt):
    rt.cell("rows").set({"a": 1, "b": "1", "c": 2})
    groups = keyed.group_by(rt.cell("rows"), lambda row: row)
    assert groups.get() == {"1": {"a": 1, "b": "1"}, "2": {"c": 2}}


def test_a_gate_holds_a_collection(rt, clock, calls):
    rows, seen = rt.cell("rows"), []
    rows.set({"a": 1, "b": 1})
    calls.declare(keyed.map, rows, lambda n: -n, "m", debounce=5)["a"].sink(seen.append)
    rows["a"].set(2)
    rows["a"].set(3)
    assert seen == [-1]
    clock.advance(5)
    assert seen == [-1, -3]
    assert calls.take() == ["m:a", "m:a", "m:b"]


def test_a_stopped_piece_takes_its_collections_with_it(rt, calls):
    rows, rate, piece = rt.cell("rows", default={"a": 1}), rt.cell("rate", default=1), rt.piece("p")
    calls.declare(keyed.map, rows, lambda n: n * rate.get(), "m", piece=piece, publish=True)
    assert rt.result("p/m").get() == {"a": 1}
    piece.stop()
    rate.set(2)
    rows["b"].set(2)
    assert calls.take() == ["m:a"]


def test_labels_follow_each_row(shop):
    label(shop.orders["a"], "pii")
    label(shop.prices["jam"], "secret")
    assert [labels(shop.totals[key]) for key in "abc"] == [{"pii"}, {"secret"}, set()]
    assert labels(shop.revenue) == labels(shop.large) == {"pii", "secret"}
    assert labels(shop.groups["ann"]) == labels(shop.units["ann"]) == {"pii"}


def test_a_labelled_chain_still_runs_only_the_changed_key(shop, calls):
    label(shop.orders["a"], "pii")
    assert shop.large.get() == {"c": 1200}
    calls.take()
    shop.orders["b"]["qty"].set(3)
    assert shop.large.get() == {"c": 1200}
    assert calls.take() == ["large:b", "totals:b"]


@pytest.mark.parametrize("declare", [keyed.map, keyed.filter, keyed.group_by])
def test_an_operator_holds_under_a_kilobyte_a_row(rt, declare):
    rows = rt.cell("rows")
    rows.set({f"k{n}": n for n in range(1000)})
    result = declare(rows, lambda n: n // 10, name="result")
    tracemalloc.start()
    try:
        assert result.exists()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 50_000 < held < 1_000_000


def test_reduce_combines_along_one_path(rt):
    rows, pairs = rt.cell("rows"), []
    rows.set({f"k{n}": n for n in range(1024)})
    total = keyed.reduce(rows, lambda x, y: pairs.append((x, y)) or x + y, initial=5)
    assert total.get() == 523_781
    assert len(pairs) == 1024
    pairs.clear()
    rows["k7"].set(8)
    assert total.get() == 523_782
    assert len(pairs) == 11  # ten levels, and the initial value


def test_reduce_of_no_rows(rt):
    rows = rt.cell("rows", default={})
    assert keyed.reduce(rows, max, initial=None).get() is None
    bare = keyed.reduce(rows, max)
    with pytest.raises(MissingError, match="initial="):
        bare.get()
    rows["a"].set(-1)
    assert bare.get() == -1


def test_reduce_follows_the_cells_that_its_function_reads(rt):
    rows, cap = rt.cell("rows"), rt.cell("cap", default=100)
    rows.set(dict.fromkeys("abcd", 10))
    total = keyed.reduce(rows, lambda x, y: min(x + y, cap.get()))
    assert total.get() == 40
    cap.set(15)
    assert total.get() == 15
    cap.set(100)
    assert total.get() == 40


def test_reduce_survives_a_function_that_adds_to_its_first_argument(rt):
    rows = rt.cell("rows")
    rows.set({key: [key] for key in "abcd"})

    def merge(left, right):
        left += right
        left.sort()
        return left

    merged = keyed.reduce(rows, merge)
    assert merged.get() == list("abcd")
    rows["d"].set(["e"])
    assert merged.get() == list("abce")


def test_sum_does_not_drift(rt):
    chance, rows, plain = random.Random(1), rt.cell("rows", default={}), {}
    total = keyed.sum(rows)
    for _ in range(60):
        key = chance.choice("abcde")
        plain[key] = chance.uniform(-1, 1) * 10.0 ** chance.randint(-30, 30)
        rows[key].set(plain[key])
        assert total.get() == math.fsum(plain.values())
    rows.set({"a": 1})
    assert repr(total.get()) == "1"


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([math.inf], "inf"),
        ([math.inf, -math.inf], "nan"),
        ([math.nan], "nan"),
        ([-1.5e308, -1.5e308], "-inf"),
    ],
)
def test_sum_recovers_from_what_is_not_finite(rt, extra, expected):
    rows = rt.cell("rows")
    rows.set({"a": 0.5, **dict(zip("xy", extra, strict=False))})
    total = keyed.sum(rows)
    assert repr(total.get()) == expected
    rows.set({"a": 0.5})
    assert total.get() == 0.5


def test_sum_of_decimals_keeps_the_places_of_its_rows(rt):
    rows = rt.cell("rows", default={}, type=dict[str, Decimal])
    total = keyed.sum(rows, name="total")
    assert total.get() == 0
    rows.set({"a": Decimal("1.10"), "b": Decimal("1e30"), "c": Decimal("0.001")})
    assert total.get() == Decimal("1000000000000000000000000000001.101")
    rows.set({"a": Decimal("1.10")})
    assert repr(total.get()) == "Decimal('1.10')"
    for extreme in ("1e200000", "1e-200000"):
        rows["b"].set(Decimal(extreme))
        with pytest.raises(InvalidValueError, match=r"'b'.*digits"):
            total.get()
    rows["b"].set(Decimal("-Infinity"))
    assert total.get() == Decimal("-Infinity")


def test_bad_declarations(rt):
    rows = rt.cell("rows")

    async def later(row):
        return row

    with pytest.raises(ConfigError, match="without get"):
        keyed.map({"a": 1}, abs)
    for each in (keyed.map, keyed.filter, keyed.group_by, keyed.reduce):
        with pytest.raises(ConfigError, match="needs a function"):
            each(rows, "qty")
        with pytest.raises(ConfigError, match="async"):
            each(rows, later)
    with pytest.raises(ConfigError, match="name="):
        keyed.map(rows, lambda row: row, publish=True)
    with pytest.raises(ConfigError, match="debounse"):
        keyed.count(rows, debounse=1)


def test_a_collection_is_named_after_its_function(rt):
    def negated(row):
        return -row

    rows = rt.cell("rows", default={"a": 1})
    assert keyed.map(rows, negated).name == "negated"
    with pytest.raises(ConfigError, match="name="):
        keyed.filter(rows, negated)
    assert [keyed.reduce(rows, operator.add).get() for _ in range(2)] == [1, 1]


def test_the_graph_shows_what_each_key_read(shop):
    totals = next(node for node in shop.rt.graph() if node["name"] == "totals")
    assert totals["reads"] == ["orders", 'prices["tea"]', 'prices["jam"]']


def test_keys_come_sorted_whatever_their_history(rt):
    rows = rt.cell("rows", default={})
    kept, groups = keyed.filter(rows, bool), keyed.group_by(rows, lambda row: "all")
    for key in "cab":
        rows[key].set(1)
        assert list(kept.get()) == list(groups["all"].get()) == sorted(rows.get())


def test_a_change_costs_one_commit(shop, read_all):
    backend = shop.rt.host.backend
    shop.revenue.sink(lambda total: None)
    shop.rt.idle()
    cursor = backend.load(()).cursor
    shop.orders["b"]["qty"].set(3)
    read_all(shop)
    assert backend.load(()).cursor.sequence == cursor.sequence + 1


def test_sum_refuses_floats_with_decimals(rt):
    rows = rt.cell("rows", type=dict[str, float | Decimal])
    rows.set({"a": 0.5, "b": Decimal("0.5")})
    total = keyed.sum(rows)
    with pytest.raises(InvalidValueError, match="Floats and Decimals"):
        total.get()
    rows["b"].delete()
    assert total.get() == 0.5
