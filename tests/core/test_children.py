"""Nodes declared during a run."""

import pytest
from tests.core.traces import Trace, node, watch


@pytest.fixture
def trace(rt):
    return Trace(rt)


def names(rt):
    return [each["name"] for each in rt.graph()]


def test_a_child_ends_when_its_parent_reruns_without_it(rt, trace):
    rows = rt.cell("rows")
    rows.set({"a": 1, "b": 1})
    trace.effect("parent", lambda: [trace.effect(key, rows[key].get) for key in rows.keys()])  # noqa: SIM118
    assert trace.take() == ["parent", "a", "b"]
    assert node(rt, "a")["parent"] == "parent"
    rows["b"].set(2)
    assert trace.take() == ["b"]
    rows["b"].delete()  # the child would raise MissingError if it ran first
    assert trace.take() == ["parent", "a"]
    rows["a"].set(2)
    assert (trace.take(), names(rt)) == (["a"], ["parent", "a"])


def test_children_end_with_their_parent_and_its_piece(rt, trace):
    n, piece = rt.cell("n", default=0), rt.piece("p")

    def parent():
        trace.effect("child", lambda: trace.effect("grandchild", n.get))

    for declare, end in [(rt.effect, lambda e: e.cancel()), (piece.effect, lambda _: piece.stop())]:
        end(declare(parent))
        n.update(lambda value: value + 1)
        assert (trace.take(), names(rt)) == (["child", "grandchild"], [])


def test_a_child_of_a_live_node_runs_once_even_if_nothing_reads_it(rt, trace):
    n = rt.cell("n", default=0)
    trace.effect("parent", lambda: trace.computed("child", n.get))
    assert trace.take() == ["parent", "child"]
    n.set(1)
    assert trace.take() == []


def test_an_unread_child_of_a_dormant_node_does_not_run(rt, trace):
    trace.computed("parent", lambda: [trace.computed("child", int), 1][1]).get()
    rt.idle()
    assert trace.take() == ["parent"]


def test_a_named_child_may_be_declared_again_by_each_run(rt, trace):
    factor, n = rt.cell("factor", default=2), rt.cell("n", default=1)

    def parent():
        by = factor.get()
        return trace.computed("child", lambda: n.get() * by).get()

    seen = watch(trace.computed("parent", parent))
    factor.set(3)
    n.set(2)
    assert seen == [2, 3, 6]
    assert names(rt).count("child") == 1


def test_a_reader_follows_the_child_that_its_parent_returns(rt):
    factor, n = rt.cell("factor", default=2), rt.cell("n", default=1)

    @rt.computed
    def parent():
        by = factor.get()
        return rt.computed(lambda: n.get() * by, name="child")

    seen = watch(parent)
    factor.set(3)
    n.set(2)
    assert seen == [2, 3, 6]


def test_a_child_s_reads_are_not_its_parent_s(rt, trace):
    n = rt.cell("n", default=0)
    trace.effect("parent", lambda: trace.effect("child", n.get))
    trace.take()
    n.set(1)
    assert trace.take() == ["child"]


def test_an_aborted_transaction_leaves_the_children_that_the_committed_state_has(rt):
    key, n = rt.cell("key", default="a"), rt.cell("n", default=0)
    seen = []

    @rt.computed
    def parent():
        name = key.get()
        rt.effect(lambda: seen.append((name, n.get())))
        return name

    watch(parent)
    with pytest.raises(ZeroDivisionError), rt.transaction():
        key.set("b")
        assert parent.get() == "b"
        raise ZeroDivisionError
    assert ("b", 0) not in seen
    seen.clear()
    n.set(1)
    assert seen == [("a", 1)]
