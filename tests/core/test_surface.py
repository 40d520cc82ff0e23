"""Declared writes, side writes and materializers."""

import pytest
from tests.core.traces import Trace, logged, node, watch

from quiesce import ConfigError


@pytest.fixture
def trace(rt):
    return Trace(rt)


@pytest.fixture
def n(rt):
    return rt.cell("n", default=1)


def test_an_unread_writer_never_runs_and_runs_once_a_sink_arrives(rt, trace, n):
    out = rt.cell("out")
    trace.computed("writer", lambda: out.set(n.get() * 2), writes=[out])
    n.set(2)
    rt.idle()
    assert trace.take() == []
    seen = watch(out)
    assert (seen, trace.take()) == ([4], ["writer"])
    n.set(3)
    assert (seen, trace.take()) == ([4, 6], ["writer"])
    assert rt.stats()["surface_violations"] == 0


def test_a_writer_declared_after_its_reader_is_demanded(rt, trace, n):
    out = rt.cell("out", default=0)
    seen = watch(out)
    trace.computed("writer", lambda: out.set(n.get()), writes=[out])
    assert (seen, trace.take()) == ([0, 1], ["writer"])


def test_reading_at_above_or_under_the_surface_demands_it_and_beside_it_does_not(rt, trace, n):
    doc = rt.cell("doc")
    trace.computed("writer", lambda: doc["a"].set({"v": n.get()}), writes=[doc["a"]])
    for value, read in enumerate([doc["a"].get, doc.get, doc["a"]["v"].get, doc.keys]):
        n.set(value)
        doc["b"].get(None)
        assert trace.take() == []
        read()
        assert trace.take() == ["writer"]


def test_a_writer_goes_dormant_with_its_last_reader(rt, trace, n):
    out = rt.cell("out")
    trace.computed("writer", lambda: out.set(n.get()), writes=[out])
    out.sink(lambda _: None).cancel()
    n.set(2)
    assert trace.take() == ["writer"]


def test_the_surface_has_the_targets_of_links_as_they_stood(rt, trace, n):
    link, first, second = rt.cell("link"), rt.cell("first"), rt.cell("second")
    link.set(first)
    trace.computed("writer", lambda: link["v"].set(n.get()), writes=[link])
    assert (first["v"].get(), trace.take()) == (1, ["writer"])
    link.set(second)
    n.set(2)
    assert (second.exists(), trace.take()) == (False, [])
    assert node(rt, "writer")["writes"] == ["link", "first"]


def test_a_write_outside_goes_through_with_a_warning_and_teaches_nothing(rt, trace, n, caplog):
    stray = rt.cell("stray")
    writer = trace.computed("writer", lambda: stray.set(n.get()))
    writer.get()
    n.set(2)
    assert (stray.get(), trace.take()) == (1, ["writer"])
    assert rt.stats()["surface_violations"] == 1
    (warning,) = logged(caplog)
    assert "'writer' wrote to stray" in warning and "writes=" in warning


def test_effects_have_no_surface_and_write_freely(rt, n, caplog):
    out = rt.cell("out")
    rt.effect(lambda: out.set(n.get()))
    n.set(2)
    assert (out.get(), rt.stats()["surface_violations"], logged(caplog)) == (2, 0, [])


def test_side_writes_commit_before_any_effect_reads_them(rt, n, open_runtime):
    out, stored = rt.cell("out"), open_runtime().cell("out")
    rt.computed(lambda: out.set(n.get()), writes=[out])
    seen = []
    out.sink(lambda value: seen.append((value, stored.get(None))))
    n.set(2)
    assert seen == [(1, 1), (2, 2)]


def test_a_reader_of_an_input_and_a_chain_of_side_writes_sees_no_glitch(rt, trace, n):
    a, b = rt.cell("a"), rt.cell("b")
    trace.computed("second", lambda: b.set(a.get() + 1), writes=[b])
    trace.computed("first", lambda: a.set(n.get() + 1), writes=[a])
    seen = []
    rt.effect(lambda: seen.append((n.get(), b.get(), a.get())))
    trace.take()
    n.set(10)
    assert (seen, trace.take()) == ([(1, 3, 2), (10, 12, 11)], ["first", "second"])


def test_side_writes_made_in_an_aborted_transaction_are_made_again(rt, n):
    out = rt.cell("out")
    rt.computed(lambda: out.set(n.get()), writes=[out])
    for inside in (lambda: None, lambda: n.set(5)):
        with pytest.raises(ZeroDivisionError), rt.transaction():
            inside()
            out.get() / 0
        assert out.get() == 1


def test_a_failed_run_writes_nothing(rt, n):
    out = rt.cell("out")
    rt.computed(lambda: (out.set(n.get()), 1 / n.get()), writes=[out])
    seen = watch(out)
    n.set(0)
    n.set(2)
    assert seen == [1, 2]


def test_a_computation_cannot_be_declared_as_written(rt):
    with pytest.raises(ConfigError, match="read-only"):
        rt.computed(lambda: 1, writes=[rt.computed(lambda: 2)])


def test_a_materializer_is_always_live_and_writes_anywhere_in_its_envelope(rt, trace, n):
    index = rt.cell("index")
    trace.computed("index", lambda: index[str(n.get())]["seen"].set(True), envelopes=[index])
    assert trace.take() == ["index"]
    n.set(2)
    assert trace.take() == ["index"]
    assert (index.keys(), rt.stats()["surface_violations"]) == (["1", "2"], 0)


def test_a_materializer_runs_after_other_work(rt, trace, n):
    index = rt.cell("index")
    trace.computed("index", lambda: index["n"].set(n.get()), envelopes=[index])
    trace.effect("show", trace.computed("copy", n.get).get)
    trace.take()
    n.set(2)
    assert trace.take() == ["copy", "show", "index"]


def test_a_materializer_runs_earlier_for_a_reader_inside_its_envelope(rt, trace, n):
    index = rt.cell("index")
    trace.computed("index", lambda: index["n"].set(n.get()), envelopes=[index])
    seen = []
    rt.effect(lambda: seen.append((n.get(), index["n"].get())))
    trace.effect("other", n.get)
    trace.take()
    n.set(2)
    assert (seen, trace.take()) == ([(1, 1), (2, 2)], ["index", "other"])


def test_a_materializer_may_read_a_computation_over_its_own_envelope(rt, n):
    index = rt.cell("index", default={})
    size = rt.computed(lambda: len(index.keys()), name="size")
    rt.computed(lambda: index[str(n.get())].set(size.get() >= 0), envelopes=[index], name="index")
    seen = watch(size)
    n.set(2)
    assert (seen[-1], index.get()) == (2, {"1": True, "2": True})


def test_a_cancelled_materializer_leaves_its_data(rt, trace, n):
    index = rt.cell("index")
    trace.computed("index", lambda: index["n"].set(n.get()), envelopes=[index]).cancel()
    n.set(2)
    assert (index.get(), trace.take()) == ({"n": 1}, ["index"])
