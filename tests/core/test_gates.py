"""Debounce, throttle and their kin, on the manual clock."""

import math
import threading
from types import SimpleNamespace

import pytest
from tests.core.traces import Trace, node, watch

from quiesce import ConfigError, WaitTimeoutError


@pytest.fixture
def n(rt):
    return rt.cell("n", default=0)


@pytest.fixture
def play(rt, n, clock):
    """Set n to 1, 2, ... at these times, and give each run of a gated sink as (time, value)."""

    def play(times, **options):
        runs = []
        n.sink(lambda value: runs.append((round(clock.now(), 6), value)), **options)
        for value, time in enumerate(times, 1):
            clock.advance(time - clock.now())
            n.set(value)
        clock.advance(100)
        return runs

    return play


def test_an_effect_s_first_run_waits_and_each_change_restarts_the_wait(play):
    assert play([2, 2.5, 3.25, 9], debounce=1) == [(1, 0), (4.25, 3), (10, 4)]


def test_a_change_restarts_the_wait_for_a_first_run_only_once_it_is_known_to_be_read(play):
    assert play([0.5], debounce=1) == [(1, 1)]


def test_max_wait_bounds_a_burst(play):
    times = [10 + 0.75 * step for step in range(6)]
    assert play(times, debounce=1, max_wait=2) == [(1, 0), (12, 3), (14.25, 6)]


def test_throttle_runs_at_once_then_pauses_and_the_last_change_gets_its_run(play):
    assert play([0.25, 0.5, 1.5, 5], throttle=1) == [(0, 0), (1, 2), (2, 3), (5, 4)]


def test_combined_gates_open_at_the_latest_of_their_times(play):
    runs = play([2, 5.5, 20], debounce=1, throttle=5)
    assert runs == [(1, 0), (6.5, 2), (21, 3)]


def test_throttle_outlasts_max_wait(play):
    assert play([2, 2.5], debounce=1, max_wait=1, throttle=5) == [(1, 0), (6, 2)]


def test_a_gate_of_zero_holds_nothing(play):
    assert play([1, 1], debounce=0, throttle=0) == [(0, 0), (1, 1), (1, 2)]


def test_throttle_counts_from_the_end_of_a_run(n, clock):
    starts = []
    n.sink(lambda _: (starts.append(clock.now()), clock.advance(3)), throttle=1)
    n.set(1)
    clock.advance(10)
    assert starts == [0, 4]


def test_changes_through_computations_restart_the_wait_too(rt, n, clock):
    seen = watch(rt.computed(rt.computed(n.get).get, name="outer"), debounce=1)
    clock.advance(1)
    for value in (1, 2, 3):
        n.set(value)
        clock.advance(0.75)
    assert seen == [0]
    clock.advance(0.25)
    assert seen == [0, 3]


def test_a_change_undone_during_the_wait_runs_nothing(n, clock):
    n.set(5)
    seen = watch(n, throttle=1)
    n.set(6)
    n.set(5)
    clock.advance(5)
    assert seen == [5]


def test_an_aborted_write_does_not_restart_the_wait(rt, n, clock):
    copy = rt.computed(n.get, debounce=1)
    seen = watch(copy)
    n.set(1)
    clock.advance(0.5)
    with pytest.raises(ZeroDivisionError), rt.transaction():
        n.set(2)
        copy.get() / 0
    assert seen == [0]
    clock.advance(0.5)
    assert seen == [0, 1]


def test_a_gated_computation_runs_first_at_once_then_keeps_its_last_value(rt, n, clock):
    trace = Trace(rt)
    slow = trace.computed("slow", n.get, debounce=1)
    seen = watch(rt.computed(lambda: [n.get(), slow.get()]))
    n.set(1)
    assert (slow.get(), trace.take(), node(rt, "slow")["status"]) == (0, ["slow"], "gated")
    clock.advance(1)
    assert (seen, trace.take()) == ([[0, 0], [1, 0], [1, 1]], ["slow"])


def test_a_dormant_gated_computation_stays_dormant_and_delays_no_idle(rt, n, clock):
    trace = Trace(rt)
    slow = trace.computed("slow", n.get, debounce=1)
    slow.get()
    n.set(1)
    rt.idle()
    assert (clock.now(), slow.get()) == (0, 0)
    clock.advance(5)
    assert trace.take() == ["slow"]
    assert slow.get() == 1


@pytest.mark.parametrize("live", [False, True])
def test_pull_waits_out_every_gate_upstream(rt, n, clock, live):
    first = rt.computed(lambda: n.get(), debounce=1)
    second = rt.computed(lambda: first.get(), debounce=2)
    end = rt.computed(lambda: {"v": second.get()})
    watch(end) if live else end.get()
    n.set(1)
    assert (end["v"].get(), end["v"].pull()) == (0, 1)
    assert 2 <= clock.now() <= 3


def test_pull_waits_for_a_gated_writer_and_for_nothing_else(rt, n, clock):
    out = rt.cell("out")
    rt.computed(lambda: out.set(n.get()), writes=[out], throttle=2)
    watch(n, debounce=50)
    out.get()
    n.set(1)
    assert (n.pull(), clock.now(), out.get()) == (1, 0, 0)
    assert (out.pull(), clock.now()) == (1, 2)


def test_idle_waits_out_gates_or_times_out_naming_them(rt, n, clock):
    seen = watch(n, debounce=5, name="slow")
    with pytest.raises(WaitTimeoutError, match="'slow'"):
        rt.idle(timeout=2)
    assert (seen, clock.now()) == ([], 2)
    rt.idle()
    assert (seen, clock.now()) == ([0], 5)


def test_transactions_and_handlers_never_decide_on_a_stale_value(rt, n, clock):
    slow = rt.computed(lambda: n.get(), debounce=10)
    above = rt.computed(lambda: slow.get())
    watch(above)
    n.set(1)
    assert (above.get(), rt.transact(above.get)) == (0, 1)
    n.set(2)
    assert rt.cell("out", default=0).update(lambda _: above.get()) == 2
    assert clock.now() == 0
    n.set(3)
    assert rt.handler(lambda _: above.get(), name="decide").send(None).result() == 3


def test_set_gate_adds_changes_and_clears_a_gate(n, clock):
    seen = []
    sink = n.sink(seen.append)
    sink.set_gate("debounce", 5)
    n.set(1)
    clock.advance(1)
    sink.set_gate("debounce", 2)
    clock.advance(1.5)
    assert seen == [0]
    clock.advance(0.5)
    n.set(2)
    assert seen == [0, 1]
    sink.set_gate("debounce", None)
    assert seen == [0, 1, 2]
    n.set(3)
    assert seen == [0, 1, 2, 3]


def test_a_refused_set_gate_leaves_the_gate_as_it_was(n, clock):
    seen = []
    sink = n.sink(seen.append, debounce=1)
    with pytest.raises(ConfigError, match=r"'debunce'.*debounce"):
        sink.set_gate("debunce", 1)
    with pytest.raises(ConfigError, match="takes seconds"):
        sink.set_gate("debounce", -1)
    clock.advance(1)
    assert (seen, sink.options) == ([0], {"debounce": 1})


@pytest.mark.parametrize(
    "options",
    [
        *({"debounce": value} for value in (-1, "1s", True, math.nan, math.inf)),
        {"throttle": -1},
        {"max_wait": 1},
        {"debounce": 1, "max_wait": "2"},
        {"auto_debounce": 0.5},
    ],
    ids=str,
)
def test_a_bad_gate_option_is_refused_and_leaves_no_node(rt, options):
    for declare in (rt.effect, rt.computed):
        with pytest.raises(ConfigError, match=list(options)[-1]):
            declare(int, **options)
    assert rt.graph() == []


def test_a_cancelled_node_s_gate_is_not_waited_for(rt, n, clock):
    seen = []
    n.sink(seen.append, debounce=5).cancel()
    rt.idle()
    assert clock.now() == 0
    clock.advance(10)
    assert seen == []


@pytest.mark.parametrize(
    ("driven", "seconds", "options", "debounced"),
    [
        (True, 0.05, {}, True),
        (True, 0.04, {}, False),
        (True, 0.05, {"auto_debounce": False}, False),
        (False, 0.05, {}, False),
    ],
)
def test_under_a_driver_a_slow_effect_is_debounced(
    rt, n, clock, driven, seconds, options, debounced
):
    seen = []
    n.sink(lambda value: (seen.append(value), clock.advance(seconds)), **options)
    if driven:
        rt.start()
    for value in (1, 2, 3, 4):
        n.set(value)
    assert (4 not in seen) == debounced
    assert seen[:3] == [0, 1, 2]
    clock.advance(0.09)
    assert (4 not in seen) == debounced
    clock.advance(0.01)
    assert seen[-1] == 4


def test_1000_gated_nodes_have_no_threads_of_their_own_and_each_runs_on_time(rt, n, clock):
    n.get()
    threads = set(threading.enumerate())
    times = []
    with rt.transaction():
        for index in range(1000):
            n.sink(lambda _: times.append(clock.now()), debounce=1 + index % 10)
    assert set(threading.enumerate()) <= threads
    rt.idle()
    assert times == [1 + index // 100 for index in range(1000)]


def test_close_cancels_the_timer(rt, n, clock):
    seen = watch(n, debounce=1)
    rt.close()
    clock.advance(5)
    assert seen == []


def test_auto_debounce_starves_no_effect_and_ends_once_it_is_fast(rt, n, clock):
    seen, seconds = [], 0.05
    rt.start()
    n.sink(lambda value: (seen.append(value), clock.advance(seconds)))
    n.set(1)
    n.set(2)
    seconds = 0
    for value in range(3, 19):  # for one second, with no pause as long as the debounce
        assert seen == [0, 1, 2]
        n.set(value)
        clock.advance(1 / 16)
    n.set(19)
    assert seen == [0, 1, 2, 18, 19]


def test_without_a_driver_an_open_gate_s_node_runs_at_the_next_call(open_runtime):
    wall = SimpleNamespace(now=lambda: 0)
    n = open_runtime(clock=wall).cell("n", default=0)
    seen = watch(n, debounce=1)
    wall.now = lambda: 1
    assert seen == []
    n.get()
    assert seen == [0]
