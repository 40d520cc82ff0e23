"""Past 256 readers of single keys, a collection runs first and tells only those that changed."""

import pytest

import quiesce
from quiesce_plugins import keyed

KEYS = [f"k{n}" for n in range(300)]


class Invalidations:
    def __init__(self):
        self.names = []

    @quiesce.hookimpl
    def quiesce_node_invalidated(self, node):
        self.names.append(node.name)


@pytest.fixture
def invalidated():
    return Invalidations()


@pytest.fixture
def rt(open_runtime, invalidated):
    rt = open_runtime(plugins=[invalidated])
    rt.cell("rows").set(dict.fromkeys(KEYS, 1))
    return rt


@pytest.fixture
def negated(rt, calls):
    negated = calls.declare(keyed.map, rt.cell("rows"), lambda n: -n, "m")
    negated.get()
    calls.take()
    return negated


def readers_of(rt, collection, keys=KEYS):
    readers = [rt.computed(lambda k=key: collection[k].get()) for key in keys]
    rt.transact(lambda: [reader.get() for reader in readers])
    return readers


@pytest.mark.parametrize("keys", [KEYS, ["k7"] + ["k8"] * 299], ids=["many keys", "few keys"])
def test_only_the_reader_of_the_changed_key_is_touched(rt, negated, invalidated, keys):
    seen = []
    for key in keys:
        negated[key].sink(lambda value, key=key: seen.append((key, value)), name=key)
    seen.clear()
    rt.cell("rows")["k7"].set(2)
    assert seen == [("k7", -2)]
    assert invalidated.names == ["m", "k7"]


def test_dormant_readers_demand_nothing(rt, negated, calls):
    readers = readers_of(rt, negated)
    sink = readers[0].sink(lambda value: None)
    rt.cell("rows")["k7"].set(2)
    assert calls.take() == ["m:k7"]
    sink.cancel()
    rt.cell("rows")["k7"].set(3)
    assert calls.take() == []
    assert readers[7].get() == -3
    assert calls.take() == ["m:k7"]


def test_a_transaction_reads_its_own_write_through_a_reader(rt, negated):
    readers, seen = readers_of(rt, negated), []
    readers[7].sink(seen.append)
    with pytest.raises(ZeroDivisionError), rt.transaction():
        rt.cell("rows")["k7"].set(2)
        assert readers[7].get() == -2
        raise ZeroDivisionError
    assert readers[7].get() == -1
    assert seen == [-1]


def test_no_glitch(rt, negated):
    readers, seen = readers_of(rt, negated), []
    rt.effect(lambda: seen.append((rt.cell("rows")["k7"].get(), readers[7].get())))
    rt.cell("rows")["k7"].set(2)
    assert seen == [(1, -1), (2, -2)]


def test_a_join_with_a_collection_runs_one_row_of_each(rt, negated, calls):
    rt.cell("picks").set({key: key for key in KEYS})
    picked = calls.declare(keyed.map, rt.cell("picks"), lambda key: negated[key].get(), "picked")
    total = keyed.sum(picked)
    assert total.get() == -300
    calls.take()
    rt.cell("rows")["k7"].set(2)
    assert total.get() == -301
    assert calls.take() == ["m:k7", "picked:k7"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_chain_of_collections_that_each_have_many_readers(rt, order):
    rows, shift = rt.cell("rows"), rt.cell("shift", default=0)
    one = rt.computed(lambda: 1)
    first = keyed.map(rows, lambda n: n * one.get(), name="first")
    second = keyed.map(first, lambda n: n + shift.get(), name="second")
    readers = readers_of(rt, first) + readers_of(rt, second)
    seen = []
    rt.effect(lambda: seen.append((readers[7].get(), readers[307].get())))
    with rt.transaction():
        for cell in [shift, rows["k7"]][::order]:
            cell.set(5)
        assert readers[307].get() == 10
    assert seen == [(1, 1), (5, 10)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("declared", ["in order", "backwards"])
@pytest.mark.parametrize("inside", [True, False], ids=["read in the transaction", "after it"])
def test_a_collection_that_reads_another_through_a_reader(rt, order, declared, inside):
    rows, others = rt.cell("rows"), rt.cell("others")
    others.set({"a": 1})
    one, pairs, seen = rt.computed(lambda: 1), [], []

    def add(n):
        pairs.append((n, between.get()))
        return n + between.get()

    def declare_first():
        return keyed.map(rows, lambda n: n * one.get())

    if declared == "in order":
        first, second = declare_first(), keyed.map(others, add)
    else:
        second, first = keyed.map(others, add), declare_first()
    between = readers_of(rt, first)[7]
    last = readers_of(rt, second, ["a"] * 300)[0]
    last.sink(seen.append)
    with rt.transaction():
        for cell in [others["a"], rows["k7"]][::order]:
            cell.set(5)
        assert not inside or last.get() == 10
    assert seen == [2, 10]
    if declared == "in order":
        assert pairs == [(1, 1), (5, 5)]
