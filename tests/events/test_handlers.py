"""Sending, handling and outcomes, in one process."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

import quiesce


@pytest.fixture
def runs():
    return []


@pytest.fixture
def add(rt, runs):
    total = rt.cell("total", default=0)

    @rt.handler
    def add(amount):
        runs.append(amount)
        result = total.update(lambda value: value + amount)
        if amount == 13:
            raise ValueError("unlucky")
        if amount < 0:
            raise quiesce.Drop("no refunds")
        return result

    return add


@pytest.fixture
def remote(open_runtime):
    """A runtime that has no handlers."""
    return open_runtime()


def test_send_gives_the_handlers_result(rt, add, runs):
    intent = add.send(2)
    assert (intent.status, intent.result(), intent.reason) == ("consequenced", 2, None)
    assert add.intent(intent.id).result() == 2
    assert runs == [2]


def test_a_runtime_without_the_code_sends_and_reads_the_result(rt, add, remote):
    intent = remote.stream("add").send(3)
    assert intent.status == "pending"
    rt.idle()
    assert intent.result() == 3


def test_an_event_with_no_handler_stays_pending_and_is_listed(rt):
    intent = rt.stream("nobody").send({"a": 1})
    rt.idle()
    with pytest.raises(TimeoutError, match="still pending"):
        intent.result(timeout=0.01)
    assert rt.host.events.streams() == ["nobody"]
    assert [(each.id, each.payload) for each in rt.host.events.entries("nobody")] == [
        (intent.id, {"a": 1})
    ]
    rt.handler(lambda payload: payload["a"], name="nobody")
    assert intent.result() == 1


def test_streams_are_named_as_computations_are(rt):
    def place(_): ...

    assert rt.handler(place).name == "place"
    assert rt.piece("shop").handler(place).name == "shop/place"
    assert rt.handler(name="other")(place).name == "other"
    with pytest.raises(quiesce.ConfigError, match="already has a handler"):
        rt.handler(place)


def test_bad_handlers_are_refused(rt):
    async def awaited(_): ...

    for fn, message in [(awaited, "async"), (lambda _: None, "name="), ("x", "function")]:
        with pytest.raises(quiesce.ConfigError, match=message):
            rt.handler(fn)
    with pytest.raises(quiesce.ConfigError, match="one argument"):
        rt.handler(lambda a, b: None, name="two")
    assert rt.handler(lambda: 7, name="none").send().result() == 7


@pytest.mark.parametrize(
    "arguments",
    [
        {"payload": {1, 2}},
        {"id": 7},
        {"id": "x" * 5000},
        {"delay": -1},
        {"delay": math.nan},
        {"ttl": "soon"},
    ],
)
def test_a_bad_send_stores_nothing(rt, add, arguments):
    with pytest.raises(quiesce.InvalidValueError):
        add.send(**arguments)
    assert rt.stats()["store_commits"] == 0


def test_a_payload_must_leave_room_in_its_entry_for_a_mark(rt, add):
    with pytest.raises(quiesce.InvalidValueError, match="payload of add takes over 63 MiB"):
        add.send(bytes(64 * 2**20 - 100))
    assert rt.stats()["store_commits"] == 0


def test_an_exception_that_cannot_be_printed_still_marks_its_event(rt, caplog):
    caplog.set_level("CRITICAL", "quiesce")  # pytest raises what logging would only mention

    class Unprintable(Exception):
        def __str__(self):
            raise TypeError

    @rt.handler
    def fail(kind):
        raise Unprintable if kind else ValueError("\ud800" + "x" * 5000)

    assert (fail.send(1).reason, fail.send(0).reason[:19]) == (
        "Unprintable",
        "ValueError: \\ud800x",
    )


def test_an_id_sent_again_gives_the_first_outcome_and_runs_nothing(rt, add, remote, runs):
    add.send(1, id="a"), add.send(13, id="b")
    commits = rt.stats()["store_commits"]
    assert add.send(5, id="a").result() == 1
    assert add.send(5, id="b").status == "errored"
    assert remote.stream("add").send(5, id="a").result() == 1
    rt.idle()
    assert runs == [1, 13]
    assert rt.stats()["store_commits"] == commits


def test_an_id_sent_again_while_pending_keeps_the_first_payload(rt, add, remote, runs):
    with remote.transaction():
        intents = [remote.stream("add").send(amount, id="a") for amount in (1, 2)]
    intents.append(add.send(3, id="a"))
    assert [intent.result() for intent in intents] == [1, 1, 1]
    assert runs == [1]


def test_appends_never_conflict_not_even_a_streams_first(rt, remote):
    with rt.transaction():
        rt.stream("log").send(1)
        remote.stream("log").send(2)
    seen = []
    rt.handler(seen.append, name="log")
    rt.idle()
    assert seen == [2, 1]


def test_a_pieces_streams_are_handled_in_commit_order(rt, remote, open_runtime):
    other = open_runtime()
    remote.stream("b").send(1, id="z")
    other.stream("a").send(2, id="y")
    with remote.transaction():
        for number, name in enumerate("baab", 3):
            remote.stream(name).send(number, id=str(9 - number))
    other.stream("b").send(7)
    seen = []
    rt.handler(seen.append, name="a"), rt.handler(seen.append, name="b")
    rt.idle()
    assert seen == [1, 2, 3, 4, 5, 6, 7]


def test_a_handler_that_raises_writes_nothing_and_the_next_goes_on(rt, add, remote, runs, caplog):
    intents = [remote.stream("add").send(amount) for amount in (1, 13, -1, 2)]
    rt.idle()
    statuses = [intent.status for intent in intents]
    assert statuses == ["consequenced", "errored", "dropped", "consequenced"]
    with pytest.raises(quiesce.EventError, match="ValueError: unlucky"):
        intents[1].result()
    with pytest.raises(quiesce.EventDropped) as dropped:
        intents[2].result()
    assert dropped.value.reason == "no refunds"
    assert (intents[3].result(), runs) == (3, [1, 13, -1, 2])
    assert [each.getMessage() for each in caplog.records if each.levelname == "ERROR"] == [
        "The handler 'add' raised ValueError: unlucky"
    ]


def test_a_result_that_cannot_be_stored_is_an_error(rt):
    cell = rt.cell("x", default=0)
    intent = rt.handler(lambda _: cell.set(1) or {1}, name="odd").send()
    assert (intent.status, cell.get()) == ("errored", 0)
    assert "result of odd" in intent.reason


def test_on_outcome_hears_of_this_runtimes_failures(rt, add, remote):
    heard = []
    rt.on_outcome(lambda intent: heard.append((intent.id, intent.status)))
    remote.stream("add").send(13, id="theirs")
    for id, amount in {"a": 1, "b": 13, "c": -1}.items():
        add.send(amount, id=id)
    rt.idle()
    assert heard == [("b", "errored"), ("c", "dropped")]


@dataclass
class Order:
    day: date
    price: Decimal


def test_annotations_convert_and_a_misfit_is_refused_or_dropped(rt, remote):
    seen = []

    @rt.handler
    def place(order: Order) -> Decimal:
        seen.append(order)
        return order.price * 2

    order = Order(date(2030, 1, 2), Decimal("1.10"))
    assert place.send(order).result() == Decimal("2.20")
    with pytest.raises(quiesce.InvalidValueError, match="payload of place"):
        place.send("tea")
    misfit = remote.stream("place").send({"day": "never", "price": "1"})
    fit = remote.stream("place").send({"day": "2030-01-02", "price": "1.10"})
    rt.idle()
    with pytest.raises(quiesce.EventDropped, match="day"):
        misfit.result()
    assert fit.result() == "2.20"
    assert seen == [order, order]


def test_a_delay_holds_up_no_other_event(rt, add, clock, runs):
    late, soon = add.send(1, delay=60), add.send(2, delay=10)
    add.send(3)
    rt.idle()
    assert (runs, clock.now()) == ([3], 0)
    assert (soon.result(), clock.now()) == (5, 10)
    assert (late.result(), clock.now()) == (6, 60)


def test_a_delay_survives_a_restart(open_runtime, remote, clock):
    with open_runtime() as first:
        first.handler(lambda _: "first", name="ring").send(id="a", delay=60)
        clock.advance(20)
    second = open_runtime().start()
    intent = second.handler(lambda _: clock.now(), name="ring").intent("a")
    clock.advance(39)
    assert intent.status == "pending"
    clock.advance(100)
    assert intent.result() == 60


def test_an_expired_ttl_drops_it(rt, add, remote, clock, runs):
    stale, fresh = remote.stream("add").send(1, ttl=5), remote.stream("add").send(2, ttl=7)
    clock.advance(6)
    rt.idle()
    with pytest.raises(quiesce.EventDropped, match="ttl"):
        stale.result()
    assert (fresh.result(), runs) == (2, [2])
    assert stale.retry()
    rt.idle()
    assert stale.result() == 3


def test_cancel_drops_only_a_pending_event(rt, add, clock, runs):
    done, waiting = add.send(1), add.send(2, delay=5)
    assert (done.cancel(), waiting.cancel(), waiting.cancel()) == (False, True, False)
    clock.advance(10)
    rt.idle()
    with pytest.raises(quiesce.EventDropped, match="cancelled"):
        waiting.result()
    assert (done.status, runs) == ("consequenced", [1])


def test_a_handler_may_cancel_a_later_event_of_its_own_wave(rt, add, remote, runs):
    stop = rt.handler(lambda id: add.intent(id).cancel(), name="stop")
    remote.stream("stop").send("a", id="s")
    remote.stream("add").send(1, id="a")
    assert stop.intent("s").result() is True
    assert (add.intent("a").status, runs) == ("dropped", [])


def test_retry_puts_a_failed_event_behind_the_others(rt, remote):
    divisor, seen = rt.cell("divisor", default=0), []
    divide = rt.handler(lambda number: seen.append(number) or number / divisor.get(), name="divide")
    failed = divide.send(6)
    assert failed.status == "errored"
    divisor.set(2)
    other = remote.stream("divide").send(8)
    assert (failed.retry(), failed.status, failed.retry()) == (True, "pending", False)
    assert (failed.result(), other.result(), failed.retry()) == (3, 4, False)
    assert seen == [6, 8, 6]


def test_send_commits_with_its_transaction(rt, add, remote, runs):
    with pytest.raises(ZeroDivisionError), rt.transaction():
        lost = add.send(1)
        raise ZeroDivisionError
    with rt.transaction():
        kept = add.send(2)
        assert remote.host.events.entries("add") == []
    assert (kept.result(), runs) == (2, [2])
    with pytest.raises(quiesce.EventError, match="never committed"):
        lost.result()


def test_send_commits_with_its_effect(rt, add, runs):
    trigger = rt.cell("trigger", default=1)

    @rt.effect
    def forward():
        add.send(trigger.get())
        assert trigger.get() != 2

    trigger.set(2), trigger.set(3)
    rt.idle()
    assert runs == [1, 3]


def test_send_commits_with_its_handler_behind_what_is_waiting(rt, add, remote, runs):
    @rt.handler
    def split(amount):
        add.send(amount), add.send(amount + 1)
        assert amount != 20

    for name, amount in [("split", 10), ("split", 20), ("add", 1)]:
        remote.stream(name).send(amount)
    rt.idle()
    assert runs == [1, 10, 11]


def test_a_computation_may_not_send_and_a_handler_may_not_wait(rt, add, runs):
    with pytest.raises(quiesce.UsageError, match="Send from a handler"):
        rt.computed(lambda: add.send(1).id).get()
    with pytest.raises(quiesce.EventError, match="cannot be called inside"):
        rt.handler(lambda _: add.send(1).result(), name="impatient").send().result()
    assert runs == []


def test_current_event_is_only_for_handlers(rt):
    assert rt.handler(lambda _: quiesce.current_event().id, name="who").send(id="a").result() == "a"
    with pytest.raises(quiesce.UsageError, match="handler or a task"):
        quiesce.current_event()


@pytest.mark.parametrize("driven", [False, True])
def test_an_intent_can_be_awaited(rt, add, driven):
    async def main():
        intents = [await add.asend(1, delay=0), await add.asend(2)]
        assert await asyncio.gather(*intents) == [1, 3]
        with pytest.raises(quiesce.EventDropped):
            await (await add.asend(-1))

    if driven:
        rt.start()
    asyncio.run(main())


def test_awaiting_leaves_the_loop_free_and_can_be_given_up(rt, remote):
    async def main():
        intent = await rt.stream("later").asend(4)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(intent, 0.01)
        waiting = asyncio.ensure_future(intent)
        remote.handler(lambda number: number * 2, name="later")
        await remote.aidle()
        return await waiting

    assert asyncio.run(main()) == 8


def test_closing_releases_a_coroutine_that_waits(rt):
    async def main():
        waiting = asyncio.ensure_future(await rt.start().stream("nobody").asend())
        await rt.aidle()
        await asyncio.to_thread(rt.close)
        with pytest.raises(quiesce.UsageError, match="closed"):
            await waiting

    asyncio.run(main())


def test_coroutines_that_wait_with_no_driver_leave_the_executor_free(rt):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        intents = [await rt.stream("later").asend(number) for number in range(20)]
        waiting = asyncio.gather(*intents)
        for _ in range(3):  # by which time all of them are waiting
            await asyncio.wait_for(rt.cell("other").aset(1), 30)
        rt.handler(lambda number: number * 2, name="later")
        return await waiting

    assert asyncio.run(main()) == list(range(0, 40, 2))


@pytest.mark.parametrize("then", ["close", "start"])
def test_coroutines_that_wait_with_no_driver_outlast_a_change_of_that(rt, then):
    async def main():
        waiting = [asyncio.ensure_future(await rt.stream("later").asend(n)) for n in range(3)]
        for _ in range(3):
            await rt.aidle()
        await asyncio.to_thread(getattr(rt, then))
        if then == "start":
            rt.handler(lambda number: number, name="later")
        return await asyncio.gather(*waiting, return_exceptions=True)

    outcomes = asyncio.run(main())
    if then == "start":
        assert outcomes == [0, 1, 2]
    else:
        assert [type(each) for each in outcomes] == [quiesce.UsageError] * 3


@pytest.mark.parametrize("watcher", ["listener", "sink"])
def test_a_subscriber_gets_an_outcome_from_result_but_cannot_wait(open_runtime, watcher):
    rt, raised = open_runtime(intent_watcher=watcher), []
    unserved = rt.stream("nobody").send()

    @rt.handler
    def refuse():
        raise quiesce.Drop("no")

    def subscriber(intent):
        for each in (intent, unserved):
            try:
                each.result()
            except quiesce.QuiesceError as error:
                raised.append(type(error))

    rt.on_outcome(subscriber)
    refuse.send()
    assert raised == [quiesce.EventDropped, quiesce.UsageError]


def test_a_handler_is_told_that_it_cannot_cancel_its_own_event(rt):
    @rt.handler
    def expire():
        return expire.intent(quiesce.current_event().id).cancel()

    assert expire.send().result() is False
