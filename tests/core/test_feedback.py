"""Loops through effects and side writes."""

from tests.core.traces import Trace, logged, watch


def ping_pong(rt, limit):
    trace, a, b = Trace(rt), rt.cell("a", default=0), rt.cell("b", default=0)
    trace.effect("ping", lambda: a.get() and b.set(min(a.get() + 1, limit.get())))
    trace.effect("pong", lambda: b.get() and a.set(min(b.get() + 1, limit.get())))
    trace.take()
    return trace, a


def test_a_loop_that_converges_does_so_in_one_pass(rt, caplog):
    trace, a = ping_pong(rt, rt.cell("limit", default=6))
    a.set(1)
    assert trace.take() == ["ping", "pong"] * 3 + ["ping"]
    assert (a.get(), logged(caplog)) == (6, [])


def test_an_endless_loop_gets_ten_rounds_then_backs_off_with_one_warning(rt, clock, caplog):
    trace, a = ping_pong(rt, rt.cell("limit", default=10**9))
    a.set(1)
    assert trace.take() == ["ping", "pong"] * 10
    for delay in (0.25, 0.5, 1, 2, 2):
        clock.advance(delay - 0.01)
        assert trace.take() == []
        clock.advance(0.01)
        assert trace.take() == ["ping", "pong"] * 10
    (warning,) = logged(caplog)
    assert "ping" in warning and "pong" in warning


def test_other_work_goes_on_and_idle_returns_after_three_backoffs(rt, clock):
    trace, a = ping_pong(rt, rt.cell("limit", default=10**9))
    a.set(1)
    trace.take()
    seen = watch(rt.cell("other", default=0))
    rt.cell("other").set(1)
    assert (seen, trace.take()) == ([0, 1], [])
    rt.idle()
    assert (clock.now(), trace.take()) == (0.25 + 0.5 + 1, ["ping", "pong"] * 30)


def test_a_slow_loop_converges_and_then_starts_from_the_shortest_backoff(rt, clock):
    limit = rt.cell("limit", default=30)
    _, a = ping_pong(rt, limit)
    a.set(1)
    rt.idle()
    assert (a.get(), clock.now()) == (30, 0.25)
    a.set(1)
    rt.idle()
    assert (a.get(), clock.now()) == (30, 0.5)


def test_a_loop_through_side_writes_is_bounded_too(rt, clock, caplog):
    trace, a, b = Trace(rt), rt.cell("a", default=0), rt.cell("b", default=0)
    trace.computed("up", lambda: b.set(a.get() + 1), writes=[b])
    trace.computed("down", lambda: a.set(b.get() + 1), writes=[a])
    watch(a)
    runs = trace.take()
    assert 10 <= runs.count("up") <= 11 and 10 <= runs.count("down") <= 11
    rt.idle()
    assert clock.now() <= 2 * (0.25 + 0.5 + 1)
    (warning,) = logged(caplog)
    assert "up" in warning and "down" in warning


def test_an_effect_that_wakes_itself_through_a_computation_is_bounded(rt, caplog):
    trace, n = Trace(rt), rt.cell("n", default=0)
    following = rt.computed(lambda: n.get() + 1)
    trace.effect("count", lambda: n.set(following.get()))
    assert trace.take() == ["count"] * 10
    assert len(logged(caplog)) == 1


def test_a_long_chain_of_effects_is_not_a_loop(rt, clock, caplog):
    cells = [rt.cell("steps", default={})[str(index)] for index in range(31)]
    for index in reversed(range(30)):
        rt.effect(lambda index=index: cells[index + 1].set(cells[index].get(0)))
    rt.effect(lambda: rt.cell("sum").set(sum(cell.get(0) for cell in cells)))
    cells[0].set(1)
    assert (rt.cell("sum").get(), clock.now(), logged(caplog)) == (31, 0, [])
