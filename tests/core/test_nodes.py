"""Declaring nodes, what they read, and what demands them."""

import functools
import gc
import os

import pytest
from tests.core.traces import Trace, node, watch

from quiesce import ConfigError, QuiesceError


def test_nodes_are_declared_bare_with_arguments_or_by_a_call(rt):
    seen = []

    @rt.computed
    def bare():
        return 1

    @rt.computed(name="named")
    def with_arguments():
        return 2

    called = rt.computed(functools.partial(int, "3"), name="called")

    @rt.effect
    def first():
        seen.append(bare.get())

    @rt.effect(name="second")
    def ignored():
        seen.append(with_arguments.get())

    rt.effect(lambda: seen.append(called.get()), name="third")
    assert seen == [1, 2, 3]
    names = [each["name"] for each in rt.graph()]
    assert names == ["bare", "named", "called", "first", "second", "third"]


def test_a_second_computation_of_one_name_is_an_error(rt):
    first = rt.computed(lambda: 1, name="total")
    with pytest.raises(ConfigError, match=r"already a computation named 'total'.*name="):
        rt.computed(lambda: 2, name="total")
    assert first.get() == 1
    first.cancel()
    assert rt.computed(lambda: 3, name="total").get() == 3


def test_lambdas_are_anonymous_and_never_stored(rt):
    assert [rt.computed(lambda n=n: n).get() for n in range(2)] == [0, 1]
    rt.idle()
    assert rt.stats()["store_commits"] == 0


def test_nodes_live_until_cancelled_and_not_until_collected(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    trace.effect("dropped", n.get)
    kept = trace.effect("kept", n.get)
    gc.collect(0)
    n.set(1)
    kept.cancel()
    kept.cancel()
    n.set(2)
    assert trace.take() == ["dropped", "kept", "dropped", "kept", "dropped"]


def test_an_effect_may_cancel_itself_or_one_that_is_due(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    effects = []
    effects.append(trace.effect("first", lambda: n.get() and [e.cancel() for e in effects]))
    effects.append(trace.effect("second", n.get))
    trace.take()
    n.set(1)
    n.set(2)
    assert (trace.take(), rt.graph()) == (["first"], [])


def test_reading_a_cancelled_computation_is_an_error(rt):
    total = rt.computed(lambda: 1, name="total")
    total.get()
    total.cancel()
    with pytest.raises(QuiesceError, match="total"):
        total.get()


def test_an_effect_runs_in_every_runtime_that_declares_it_at_every_start(open_runtime):
    seen = []
    for _ in range(2):
        with open_runtime() as rt:
            rt.cell("n", default=0).sink(seen.append, name="show")
            rt.idle()
    assert seen == [0, 0]


def test_async_functions_and_other_things_are_refused(rt):
    async def fetch(*_):
        pass

    cell = rt.cell("n", default=0)
    for declare in (rt.computed, rt.effect, rt.handler, rt.transact, cell.sink, cell.update):
        with pytest.raises(ConfigError, match="'fetch' is an async function"):
            declare(fetch)
        with pytest.raises(ConfigError, match=r"needs a function.*name="):
            declare("total")
    assert rt.graph() == []


def test_bad_options_are_refused_and_leave_no_node(rt):
    for declare, options, message in [
        (rt.computed, {"debunce": 1}, r"'debunce'.*debounce.*throttle.*writes"),
        (rt.effect, {"writes": []}, "no effect option 'writes'"),
        (rt.computed, {"writes": ["doc"]}, "writes= takes cells"),
        (rt.computed, {"envelopes": "doc"}, "envelopes= takes cells"),
        (rt.effect, {"reads": [1]}, "reads= takes cells"),
        (rt.computed, {"publish": True}, "name="),
    ]:
        with pytest.raises(ConfigError, match=message):
            declare(lambda: 1, **options)
    assert rt.graph() == []


def test_a_deep_read_wakes_at_or_under_its_path(rt):
    trace, doc = Trace(rt), rt.cell("doc")
    doc.set({"a": {"x": 1, "y": 1}, "b": 1})
    for name, cell in {"doc": doc, "a": doc["a"], "x": doc["a"]["x"], "b": doc["b"]}.items():
        trace.effect(name, cell.get)
    trace.take()
    doc["a"]["x"].set(2)
    assert trace.take() == ["doc", "a", "x"]
    doc["a"]["y"].set(2)
    assert trace.take() == ["doc", "a"]
    doc.set({"a": {"x": 2}, "b": 2})
    assert trace.take() == ["doc", "a", "b"]


@pytest.mark.parametrize("path", [(), ("row",), ("row", "inner")])
def test_a_shallow_read_wakes_on_keys_length_or_kind(rt, path):
    cell = functools.reduce(lambda cell, key: cell[key], path, rt.cell("doc"))
    cell.set({"a": 1})
    seen = []
    rt.effect(lambda: seen.append(cell.keys()))
    cell["a"].set({"deep": 2})
    cell["b"].set(1)
    cell["a"].delete()
    cell.set({})
    cell.set([])
    cell.append(1)
    cell[0].set(2)
    assert seen == [["a"], ["a", "b"], ["b"], [], [], [0]]


def test_reading_something_absent_counts(rt):
    trace, doc = Trace(rt), rt.cell("doc")
    trace.effect("get", lambda: doc["a"]["b"].get(None))
    trace.effect("exists", doc["a"]["b"].exists)
    trace.take()
    doc["z"].set(1)
    doc["a"]["z"].set(1)
    assert trace.take() == []
    doc["a"]["b"].set(1)
    assert trace.take() == ["get", "exists"]
    doc["a"]["b"].set(2)
    assert trace.take() == ["get"]
    doc.delete()
    assert trace.take() == ["get", "exists"]


def test_a_read_of_part_of_a_result_wakes_for_that_part(rt):
    trace, n = Trace(rt), rt.cell("n", default=1)
    stats = trace.computed("stats", lambda: {"n": n.get(), "sign": n.get() > 0})
    trace.effect("n", stats["n"].get)
    trace.effect("sign", stats["sign"].get)
    trace.effect("keys", stats.keys)
    trace.take()
    n.set(2)
    assert trace.take() == ["stats", "n"]


def test_only_the_last_run_s_reads_count(rt):
    flag, a, b = rt.cell("flag", default=True), rt.cell("a", default=0), rt.cell("b", default=0)
    trace = Trace(rt)
    trace.effect("pick", lambda: a.get() if flag.get() else b.get())
    trace.take()
    b.set(1)
    assert trace.take() == []
    flag.set(False)
    a.set(1)
    assert trace.take() == ["pick"]
    b.set(2)
    assert trace.take() == ["pick"]


def test_a_change_under_reads_alone_triggers_nothing_and_demands_nothing(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    hinted = trace.computed("hinted", n.get)
    constant = trace.computed("constant", lambda: 1, reads=[n, hinted])
    trace.effect("show", constant.get, reads=[n, hinted])
    assert trace.take() == ["show", "constant"]
    n.set(1)
    rt.idle()
    assert trace.take() == []


def test_a_write_is_not_a_read(rt):
    trace, doc = Trace(rt), rt.cell("doc", default={"log": []})
    trace.effect("write", lambda: (doc["row"]["a"].set(1), doc["log"].append(1)))
    doc["row"]["a"].set(2)
    doc["log"].append(2)
    doc.delete()
    assert trace.take() == ["write"]


def test_get_outside_a_run_is_a_one_off_demand(rt):
    trace, n = Trace(rt), rt.cell("n", default=1)
    double = trace.computed("double", lambda: n.get() * 2)
    assert (double.get(), double.get(), trace.take()) == (2, 2, ["double"])
    n.set(2)
    n.set(3)
    rt.idle()
    assert (trace.take(), node(rt, "double")["live"]) == ([], False)
    assert (double.get(), trace.take()) == (6, ["double"])


def test_whatever_a_live_node_read_is_live_until_its_last_reader_goes(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    outer = trace.computed("outer", trace.computed("inner", n.get).get)
    first, second = trace.effect("first", outer.get), trace.effect("second", outer.get)
    trace.take()
    first.cancel()
    n.set(1)
    assert trace.take() == ["inner", "outer", "second"]
    second.cancel()
    n.set(2)
    assert trace.take() == []
    assert [each["live"] for each in rt.graph()] == [False, False]


def test_a_published_computation_is_live(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    trace.computed("published", trace.computed("inner", n.get).get, publish=True)
    assert trace.take() == ["published", "inner"]
    n.set(1)
    assert trace.take() == ["inner", "published"]


def test_pieces_name_their_nodes_and_stop_alone(rt):
    n = rt.cell("n", default=0)
    a, b = rt.piece("a"), rt.piece("b")
    assert rt.piece("a") is a and rt.piece("main") is rt
    runs = []

    def declare(piece):
        @piece.computed
        def copy():
            return n.get()

        @piece.effect
        def show():
            runs.append((piece.name, copy.get()))

    for piece in (rt, a, b):
        declare(piece)
    names = ["copy", "show", "a/copy", "a/show", "b/copy", "b/show"]
    assert [each["name"] for each in rt.graph()] == names
    runs.clear()
    a.stop()
    a.stop()
    n.set(1)
    assert [each["name"] for each in rt.graph()] == names[:2] + names[4:]
    declare(a)
    assert runs == [("main", 1), ("b", 1), ("a", 1)]


def test_a_reader_by_link_follows_a_piece_that_is_declared_again(rt):
    piece, link = rt.piece("p"), rt.cell("link")
    link.set(piece.computed(lambda: "old", name="value"))
    seen = watch(rt.computed(lambda: link.get("absent")))
    piece.stop()
    piece.computed(lambda: "new", name="value")
    assert (seen[0], seen[-1]) == ("old", "new")


def test_the_environment_and_the_time_are_not_dependencies(rt, clock, monkeypatch):
    monkeypatch.setenv("SHOP_MODE", "open")
    state = rt.computed(lambda: [os.environ["SHOP_MODE"], clock.now()])
    seen = watch(state)
    monkeypatch.setenv("SHOP_MODE", "shut")
    clock.advance(60)
    assert seen == [state.get()] == [["open", 0]]
