"""The scheduler's invariants, each on the smallest graph that could break it."""

from collections import Counter

import pytest
from tests.core.traces import Trace, logged, watch

import quiesce


@pytest.fixture
def trace(rt):
    return Trace(rt)


def test_local_and_remote_changes_run_the_same_nodes(rt, trace, open_runtime):
    doc = rt.cell("doc", default={})
    trace.effect("a", trace.computed("copy", lambda: doc["a"].get(0)).get)
    trace.effect("b", lambda: doc["b"].get(0))
    trace.effect("keys", doc.keys)
    doc["z"].set(0)
    trace.take()
    for writer in (doc, open_runtime().cell("doc")):
        for write, expected in [
            (lambda cell: cell.set(1), ["copy", "a", "keys"]),
            (lambda cell: cell.set(2), ["copy", "a"]),
            (lambda cell: cell.delete(), ["copy", "a", "keys"]),
        ]:
            write(writer["a"])
            rt.idle()
            assert trace.take() == expected


def test_registering_reads_no_data_and_runs_nothing(rt, trace, open_runtime):
    open_runtime().cell("doc").set({"a": 1})
    doc = rt.cell("doc")
    for index in range(20):
        trace.computed(str(index), doc.get, reads=[doc])
    rt.idle()
    assert (trace.take(), rt.stats()["data_reads"], rt.stats()["runs"]) == ([], 0, 0)


def test_once_invalid_a_dormant_node_costs_a_write_nothing(open_runtime):
    reached = []

    class Plugin:
        @quiesce.hookimpl
        def quiesce_node_invalidated(self, node):
            reached.append(node.name)

    rt = open_runtime(plugins=[Plugin()])
    n = rt.cell("n", default=0)
    rt.computed(n.get, name="dormant").get()
    for value in range(1, 4):
        n.set(value)
    assert reached == ["dormant"]


def test_an_equal_result_stops_a_change(rt, trace):
    n = rt.cell("n", default=1)
    parity = trace.computed("parity", lambda: {"odd": [n.get() % 2]})
    trace.effect("show", trace.computed("label", lambda: str(parity.get())).get)
    trace.take()
    n.set(3)
    assert trace.take() == ["parity"]
    n.set(4)
    assert trace.take() == ["parity", "label", "show"]


def test_a_value_that_changed_and_changed_back_reruns_nothing(rt, trace, open_runtime):
    n = rt.cell("n")
    n.set(1)
    copy = trace.computed("copy", n.get)
    copy.get()
    for writer in (n, open_runtime().cell("n")):
        writer.set(2)
        writer.set(1)
        assert copy.get() == 1
    assert trace.take() == ["copy"]


def test_an_uneven_diamond_has_no_glitch_and_runs_each_node_once(rt, trace):
    # n -> a -> b -> show, and n -> show
    n = rt.cell("n", default=0)
    a = trace.computed("a", lambda: n.get() + 1)
    b = trace.computed("b", lambda: a.get() + 1)
    seen = []
    trace.effect("show", lambda: seen.append((n.get(), b.get(), a.get())))
    trace.take()
    n.set(10)
    assert seen == [(0, 2, 1), (10, 12, 11)]
    assert sorted(trace.take()) == ["a", "b", "show"]


def test_a_lattice_runs_each_node_once_for_a_change(rt, trace):
    n = rt.cell("n", default=0)
    layer = [n] * 4
    for depth in range(30):
        layer = [
            trace.computed(f"{depth}.{i}", lambda above=layer: max(c.get() for c in above) + 1)
            for i in range(4)
        ]
    seen = watch(rt.computed(lambda: [cell.get() for cell in layer]))
    first = trace.take()
    n.set(1)
    assert seen == [[30] * 4, [31] * 4]
    assert Counter(trace.take()) == Counter(first) == Counter(set(first))
    assert len(first) == 120


def test_a_guard_protects_a_division_by_zero(rt, trace, caplog):
    n = rt.cell("n", default=2)
    inverse = trace.computed("inverse", lambda: 1 / n.get())
    guard = trace.computed("guard", lambda: n.get() != 0)
    seen = watch(trace.computed("safe", lambda: inverse.get() if guard.get() else None))
    trace.take()
    n.set(0)
    assert trace.take() == ["guard", "safe"]
    n.set(4)
    assert trace.take() == ["guard", "safe", "inverse"]
    assert (seen, logged(caplog)) == ([0.5, None, 0.25], [])


def chain(rt, length, starts, step=lambda previous: previous.get() + 1):
    cell = rt.cell("n", default=0)
    for index in range(length):

        def link(previous=cell, index=index):
            starts[index] += 1
            return step(previous)

        cell = rt.computed(link, name=f"link {index}")
    return cell


@pytest.mark.heavy
def test_a_chain_of_100_000_works_cold_and_warm():
    with quiesce.open("memory://") as rt:
        starts = Counter()
        seen = watch(chain(rt, 100_000, starts))
        assert len(starts) == 100_000 and max(starts.values()) <= 2
        starts.clear()
        rt.cell("n").set(1)
        assert len(starts) == starts.total() == 100_000
        assert seen == [100_000, 100_001]


def test_a_deep_first_evaluation_survives_functions_that_catch_everything(rt):
    def step(previous):
        try:
            return previous.get() + 1
        except BaseException:
            return -1

    assert chain(rt, 600, Counter(), step).get() == 600


def test_a_deep_chain_works_in_a_transaction_and_after_its_abort(rt):
    end = chain(rt, 600, Counter())
    with pytest.raises(ZeroDivisionError), rt.transaction():
        rt.cell("n").set(5)
        assert end.get() == 605
        raise ZeroDivisionError
    assert end.get() == 600


def test_a_deep_chain_whose_every_link_reads_the_input_first(rt):
    n = rt.cell("n", default=0)
    seen = watch(chain(rt, 600, Counter(), lambda previous: n.get() + previous.get()))
    n.set(1)
    assert seen == [0, 601]


def test_looking_at_diagnostics_changes_no_decision(open_runtime):
    def play(space, look):
        rt = open_runtime(space=space)
        trace, n = Trace(rt), rt.cell("n", default=0)
        half = trace.computed("half", lambda: n.get() // 2)
        trace.computed("dormant", half.get).get()
        trace.effect("show", half.get)
        for value in range(5):
            n.set(value)
            if look:
                rt.graph(), rt.stats(), rt.why("show"), rt.why("dormant")
        return trace.take()

    assert play("watched", True) == play("unwatched", False)
