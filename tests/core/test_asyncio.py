"""The asyncio calls, `async with` and `changes()`."""

import asyncio
import functools
import threading
from contextlib import aclosing

import pytest
from tests.core.traces import watch

from quiesce import ConfigError, MissingError, UsageError, WaitTimeoutError

PATIENCE = 30


def in_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE))

    return run


@pytest.fixture
def n(rt):
    return rt.cell("n", default=0)


@in_a_loop
async def test_each_call_does_what_its_synchronous_twin_does(rt, n, clock):
    add = rt.handler(lambda amount: n.update(lambda value: value + amount), name="add")
    seen = watch(n, debounce=5)
    await n.aset(1)
    assert await n.aget() == 1
    assert await rt.atransact(lambda: n.update(lambda value: value + 1)) == 2
    assert await rt.cell("absent").aget("fallback") == "fallback"
    with pytest.raises(MissingError):
        await rt.cell("absent").aget()
    with pytest.raises(WaitTimeoutError):
        await rt.aidle(1)
    await rt.aidle()
    assert (seen, clock.now()) == ([2], 5)
    assert await (await add.asend(10)) == 12


@pytest.mark.parametrize(
    "call", ["aget", "aset", "atransact", "aidle", "asend", "intent", "changes"]
)
@in_a_loop
async def test_no_call_blocks_the_loop_while_the_runtime_is_busy(rt, n, call):
    echo = rt.handler(lambda value: value, name="echo")
    intent = echo.send(1, delay=1)
    calls = {
        "aget": n.aget,
        "aset": lambda: n.aset(1),
        "atransact": lambda: rt.atransact(n.get),
        "aidle": rt.aidle,
        "asend": lambda: echo.asend(2),
        "intent": lambda: intent,
        "changes": lambda: anext(n.changes()),
    }
    busy, free = threading.Event(), threading.Event()
    hog = asyncio.create_task(rt.atransact(lambda: busy.set() or free.wait(PATIENCE / 3)))
    await asyncio.to_thread(busy.wait)
    pending = asyncio.ensure_future(calls[call]())
    for _ in range(10):
        await asyncio.sleep(0)
    assert not pending.done()
    free.set()
    assert await hog, "the loop was blocked until the transaction gave up"
    await pending


@pytest.mark.parametrize(
    "call", ["aget", "aset", "atransact", "aidle", "asend", "intent", "enter", "changes"]
)
@in_a_loop
async def test_awaiting_the_runtime_inside_a_transaction_raises_and_does_not_deadlock(rt, n, call):
    intent = rt.stream("unserved").send(0)
    calls = {
        "aget": n.aget,
        "aset": lambda: n.aset(1),
        "atransact": lambda: rt.atransact(n.get),
        "aidle": rt.aidle,
        "asend": lambda: rt.stream("unserved").asend(1),
        "intent": lambda: intent,
        "enter": rt.__aenter__,
        "changes": lambda: anext(n.changes()),
    }
    with rt.transaction(), pytest.raises(UsageError, match="inside a run, a transaction"):
        await asyncio.wait_for(calls[call](), 2)


@in_a_loop
async def test_async_with_drives_for_the_block_and_may_be_entered_again(rt, n, open_runtime):
    other, before = open_runtime(), set(threading.enumerate())
    async with aclosing(n.changes()) as values:
        assert await anext(values) == 0
        for value in (1, 2):
            async with rt as entered:
                async with rt:
                    assert entered is rt
                await other.cell("n").aset(value)
                assert await anext(values) == value
            assert not rt.host.driven
            assert not [t for t in set(threading.enumerate()) - before if "quiesce" in t.name]


@in_a_loop
async def test_a_block_does_not_stop_a_driver_that_was_started(rt):
    async with rt:
        rt.start()
    assert rt.host.driven


@in_a_loop
async def test_changes_gives_the_current_value_and_a_slow_consumer_only_the_latest(n):
    n.set(1)
    async with aclosing(n.changes()) as values:
        assert await anext(values) == 1
        await n.aset(2)
        n.set(3)
        n.set(4)
        assert await anext(values) == 4
        waiting = asyncio.ensure_future(anext(values))
        await n.aset(4)
        assert not waiting.done()
        await n.aset(5)
        assert await waiting == 5


@in_a_loop
async def test_changes_unsubscribes_when_it_is_closed(rt, n):
    double = rt.computed(lambda: n.get() * 2, name="double")
    values = double.changes()
    assert await anext(values) == 0
    assert [each["live"] for each in rt.graph()] == [True, True]
    await values.aclose()
    assert [(each["name"], each["live"]) for each in rt.graph()] == [("double", False)]


@pytest.mark.parametrize("subscribed", [False, True])
@in_a_loop
async def test_changes_unsubscribes_when_it_is_cancelled(rt, n, subscribed):
    first = asyncio.Event()

    async def consume():
        async for _ in n.changes():
            first.set()

    consumer = asyncio.create_task(consume())
    await (first.wait() if subscribed else asyncio.sleep(0))
    consumer.cancel()
    with pytest.raises(asyncio.CancelledError):
        await consumer
    assert rt.graph() == []


@in_a_loop
async def test_changes_gives_the_last_value_and_ends_when_the_runtime_closes(rt, n):
    behind, waiting = n.changes(), rt.cell("other", default=0).changes()
    assert [await anext(behind), await anext(waiting)] == [0, 0]
    pending = asyncio.ensure_future(anext(waiting, "ended"))
    await asyncio.sleep(0)
    n.set(1)
    rt.close()
    assert [value async for value in behind] == [1]
    assert await pending == "ended"


@in_a_loop
async def test_changes_takes_gates(n, clock):
    async with aclosing(n.changes(throttle=10)) as values:
        assert await anext(values) == 0
        waiting = asyncio.ensure_future(anext(values))
        await n.aset(1)
        await n.aset(2)
        assert not waiting.done()
        clock.advance(10)
        assert await waiting == 2


@in_a_loop
async def test_changes_raises_errors_to_the_consumer_and_leaves_no_node(rt, n):
    ratio = rt.computed(lambda: 1 / n.get(), name="ratio")
    with pytest.raises(ZeroDivisionError):
        await anext(ratio.changes())
    with pytest.raises(ConfigError, match="debunce"):
        await anext(n.changes(debunce=1))
    assert [each["name"] for each in rt.graph()] == ["ratio"]


def test_a_cancelled_aidle_does_not_hold_up_the_loop_s_shutdown(open_runtime):
    rt = open_runtime(clock=None)
    seen = watch(rt.cell("n", default=0), debounce=PATIENCE)

    async def give_up():
        idle = asyncio.create_task(rt.aidle())
        while not rt.host.waiting:
            await asyncio.sleep(0)
        idle.cancel()

    asyncio.run(give_up())
    assert (seen, rt.host.waiting) == ([], False)


@in_a_loop
async def test_stop_iteration_reaches_whoever_awaits(rt):
    def first():
        return next(iter(()))

    for call in (rt.computed(first).aget, functools.partial(rt.atransact, first)):
        with pytest.raises(RuntimeError, match="StopIteration was raised in a") as caught:
            await call()
        assert isinstance(caught.value.__cause__, StopIteration)


@pytest.mark.parametrize("call", ["set", "get", "transact", "block"])
def test_another_task_cannot_join_a_transaction_that_is_open_across_an_await(rt, n, call):
    def block():
        with rt.transaction():
            n.set(2)

    calls = {"set": lambda: n.set(2), "get": n.get, "transact": lambda: n.update(abs)}

    async def intrude():
        with pytest.raises(UsageError, match="Another asyncio task"):
            calls.get(call, block)()

    async def main():
        with rt.transaction():
            n.set(1)
            await asyncio.create_task(intrude())
            n.set(n.get() + 10)

    asyncio.run(main())
    assert n.get() == 11
