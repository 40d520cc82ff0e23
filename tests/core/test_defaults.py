"""Storing a default is no change to those who read it."""

import random
from dataclasses import dataclass

import pytest
from tests.core.traces import Trace, watch


@dataclass
class Order:
    qty: int
    paid: bool = False


def test_setting_the_default_runs_nothing(rt):
    count = rt.cell("count", default=42)
    seen = watch(count)
    with rt.transaction():
        count.set(0)
        count.set(42)
    assert count.exists()
    assert seen == [42]
    count.set(42.0)
    assert len(seen) == 2


def test_the_first_write_wakes_only_the_readers_of_what_it_changed(rt):
    state, trace = rt.cell("state", default={"a": 1, "b": 2}), Trace(rt)
    trace.effect("a", lambda: state["a"].get() * state["a"].get())
    trace.effect("b", state["b"].get)
    trace.effect("keys", state.keys)
    trace.effect("has a", state["a"].exists)
    trace.effect("exists", state.exists)
    trace.take()
    state["b"].set(3)
    assert sorted(trace.take()) == ["b", "exists"]
    state["a"].delete()
    assert sorted(trace.take()) == ["a", "has a", "keys"]


def test_storing_the_default_of_a_field_runs_nothing(rt):
    rt.cell("order").set({"qty": 1})
    order = rt.cell("order", type=Order)
    seen = watch(order["paid"])
    order.set(Order(2))
    order["paid"].set(True)
    assert seen == [False, True]


@pytest.mark.parametrize("order", ["bd", "db", "dbd", "bdb", "do"])
def test_a_run_that_also_read_it_without_that_default_wakes(rt, order):
    cells = {"b": rt.cell("x"), "d": rt.cell("x", default=0), "o": rt.cell("x", default=1)}
    seen = []
    rt.effect(lambda: seen.append([cells[each].get(None) for each in order]))
    cells["b"].set(0)
    assert seen[1:] == [[0] * len(order)]


def start(open_runtime):
    rt = open_runtime()
    state = rt.cell("state", default={"a": 1, "b": 2})
    return rt, state, rt.computed(lambda: state["a"].get(None), name="a")


def test_a_reader_that_was_spared_a_run_resumes_and_still_follows_the_value(
    open_runtime, process_store
):
    def reopen():
        return start(lambda: open_runtime(process_store))

    rt, state, a = reopen()
    assert a.get() == 1
    rt.idle()
    state["b"].set(3)
    assert (a.get(), rt.stats()["runs"]) == (1, 1)
    rt.close()

    rt, state, a = reopen()
    assert (a.get(), rt.stats()["runs"]) == (1, 0)
    state["a"].delete()
    rt.close()

    rt, state, a = reopen()
    assert a.get() is None


@pytest.mark.parametrize("seed", range(10))
def test_readers_of_defaults_agree_with_plain_reads_through_aborts_and_restarts(open_runtime, seed):
    chance = random.Random(seed)
    rt, state, a = start(open_runtime)

    def write():
        cell = chance.choice([state, state["a"], state["b"]])
        if chance.random() < 0.5:
            cell.delete()
        else:
            cell.set(chance.choice([{}, {"a": 1}] if cell is state else [1, 2]))

    def abort():
        write()
        assert a.get() == state["a"].get(None)
        raise LookupError

    for _ in range(60):
        draw = chance.random()
        if draw < 0.2:
            with pytest.raises(LookupError):
                rt.transact(abort)
        elif draw < 0.35:
            rt.close()
            rt, state, a = start(open_runtime)
        else:
            write()
        if chance.random() < 0.7:
            assert a.get() == state["a"].get(None)
