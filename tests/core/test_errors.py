"""Nodes that raise, cycles, and computations that are not idempotent."""

import itertools
import traceback

import pytest
from tests.core.traces import Trace, logged, node, watch

import quiesce
from quiesce import CycleError, InvalidValueError, QuiesceError


@pytest.fixture
def trace(rt):
    return Trace(rt)


def test_an_exception_is_the_result_until_an_input_changes(rt, trace):
    n = rt.cell("n", default=0)
    inverse = trace.computed("inverse", lambda: 1 / n.get())
    reader = trace.computed("reader", inverse.get)
    for cell in (reader, reader, inverse, inverse["part"]):
        with pytest.raises(ZeroDivisionError):
            cell.get("a default is for absence")
    assert (trace.take(), node(rt, "inverse")["status"]) == (["reader", "inverse"], "failed")
    n.set(2)
    assert (reader.get(), trace.take()) == (0.5, ["inverse", "reader"])


def test_a_reader_that_catches_it_still_depends_on_it(rt):
    n = rt.cell("n", default=1)
    inverse = rt.computed(lambda: 1 / n.get())

    @rt.computed
    def safe():
        try:
            return inverse.get()
        except ZeroDivisionError:
            return None

    seen = watch(safe)
    n.set(0)
    n.set(1)
    assert seen == [1.0, None, 1.0]


def test_its_traceback_shows_the_function_and_does_not_grow(rt):
    @rt.computed
    def broken():
        raise ValueError("no")

    tracebacks = []
    for _ in range(3):
        with pytest.raises(ValueError, match="no") as caught:
            broken.get()
        tracebacks.append([frame.name for frame in traceback.extract_tb(caught.tb)])
    assert tracebacks[0][-1] == "broken"
    assert tracebacks[1] == tracebacks[2]


def test_an_exception_is_never_stored(rt, open_runtime):
    broken = rt.computed(lambda: 1 / 0, name="broken")
    with pytest.raises(ZeroDivisionError):
        broken.get()
    rt.idle()
    assert not open_runtime().result("broken").exists()


def test_a_result_that_cannot_be_stored_is_an_error_that_names_it(rt):
    with pytest.raises(InvalidValueError, match=r'^tags\["a"\] is a set'):
        rt.computed(lambda: {"a": {1}}, name="tags").get()


def test_an_effect_s_exception_is_logged_and_stops_nothing_else(rt, trace, caplog):
    n, out = rt.cell("n", default=1), rt.cell("out")
    trace.effect("fragile", lambda: (out.set(n.get()), 1 / n.get()))
    trace.effect("next", n.get)
    trace.take()
    n.set(0)
    assert (trace.take(), n.get(), out.get()) == (["fragile", "next"], 0, 1)
    assert logged(caplog) == ["The effect 'fragile' raised ZeroDivisionError: division by zero"]
    n.set(2)
    assert (trace.take(), out.get()) == (["fragile", "next"], 2)


def test_an_interrupt_in_a_run_reaches_the_caller_and_the_run_is_made_later(rt):
    n = rt.cell("n", default=0)
    interrupts = [KeyboardInterrupt()]

    @rt.computed
    def copy():
        if n.get() and interrupts:
            raise interrupts.pop()
        return n.get()

    first, second = watch(copy), watch(n)
    with pytest.raises(KeyboardInterrupt):
        n.set(1)
    rt.idle()
    assert first == second == [0, 1]


def test_a_cycle_names_its_nodes(rt):
    a = rt.computed(lambda: b.get(), name="a")
    b = rt.computed(lambda: c.get(), name="b")
    c = rt.computed(lambda: a.get(), name="c")
    alone = rt.computed(lambda: alone.get(), name="alone")
    with pytest.raises(CycleError, match="a -> b -> c -> a"):
        a.get()
    with pytest.raises(CycleError, match="alone -> alone"):
        alone.get()


def test_a_cycle_heals_when_its_branch_is_switched_off(rt):
    closed = rt.cell("closed", default=False)
    a = rt.computed(lambda: b.get() if closed.get() else 1, name="a")
    b = rt.computed(lambda: a.get() + 1, name="b")
    for first, second in [(a, b), (b, a)]:
        closed.set(True)
        for cell in (first, second):
            with pytest.raises(CycleError):
                cell.get()
        closed.set(False)
        assert (second.get() + first.get(), a.get()) == (3, 1)


def test_two_nodes_may_swap_which_reads_the_other(rt):
    flag = rt.cell("flag", default=True)
    a = rt.computed(lambda: b.get() + 1 if flag.get() else 0, name="a")
    b = rt.computed(lambda: 10 if flag.get() else a.get() + 1, name="b")
    seen = watch(rt.computed(lambda: [a.get(), b.get()]))
    flag.set(False)
    flag.set(True)
    assert seen == [[11, 10], [0, 1], [11, 10]]


def test_a_cycle_that_loses_its_last_reader_goes_dormant(rt, trace):
    n = rt.cell("n", default=0)
    a = trace.computed("a", lambda: n.get() + b.get())
    b = trace.computed("b", lambda: n.get() + a.get())
    reader = trace.effect("reader", a.get)
    trace.take()
    n.set(1)
    assert sorted(trace.take()) == ["a", "b", "reader"]
    reader.cancel()
    n.set(2)
    rt.idle()
    assert trace.take() == []
    assert [each["live"] for each in rt.graph()] == [False, False]


def test_check_idempotent_runs_each_computation_twice_and_compares(open_runtime):
    rt = open_runtime(check_idempotent=True)
    trace, count, log = Trace(rt), itertools.count(), rt.cell("log")
    trace.effect("effect", trace.computed("pure", lambda: [1]).get)
    assert trace.take() == ["effect", "pure", "pure"]
    with pytest.raises(QuiesceError, match="'counter' is not idempotent"):
        rt.computed(lambda: next(count), name="counter").get()
    with pytest.raises(QuiesceError, match="'appender' is not idempotent"):
        rt.computed(lambda: log.append(1), name="appender", writes=[log]).get()
    assert not log.exists()


def test_every_error_derives_from_quiesce_error():
    errors = [getattr(quiesce, name) for name in quiesce.__all__]
    errors = [each for each in errors if isinstance(each, type) and issubclass(each, Exception)]
    assert len(errors) > 10
    assert [each for each in errors if not issubclass(each, QuiesceError)] == []


def test_a_generator_whose_body_would_never_run_is_refused(rt):
    def steps(*value):
        yield

    for declare in (rt.effect, rt.transact, rt.cell("x", default=0).sink):
        with pytest.raises(quiesce.ConfigError, match="'steps' is a generator function"):
            declare(steps)
    assert rt.graph() == []


def test_a_timeout_that_is_not_a_number_is_refused(rt):
    with pytest.raises(
        quiesce.ConfigError, match=r"timeout of idle\(\) must be 0 or more, not '5'"
    ):
        rt.idle("5")
