"""Finished events are forgotten after the retention, and never loaded in bulk."""

import pytest

import quiesce


def kept(rt, stream="echo"):
    return sorted(each.id for each in rt.host.events.entries(stream, finished=True))


@pytest.fixture
def rt(open_runtime):
    return open_runtime(event_retention=100)


@pytest.fixture
def echo(rt):
    return rt.handler(lambda number: 12 // number, name="echo")


def test_an_id_is_remembered_for_the_retention_and_no_longer(rt, echo, clock):
    echo.send(1, id="old"), echo.send(0, id="failed"), echo.send(1, id="late", delay=1000)
    clock.advance(99)
    echo.send(1, id="young")
    rt.idle()
    assert echo.send(2, id="old").result() == 12
    clock.advance(5)
    rt.idle()
    assert kept(rt) == ["late", "young"]
    assert echo.send(2, id="old").result() == 6


def test_nothing_is_left_of_a_long_history(rt, echo, clock):
    with rt.transaction():
        for _ in range(2500):
            echo.send(1)
    rt.idle()
    clock.advance(105)
    rt.idle()
    backend = rt.host.backend
    stored = {name: backend.scan(name).names for name in backend.scan(None).names}
    assert [key for keys in stored.values() for key in keys if key.startswith("/")] == []
    assert not [name for name in stored if name.startswith("$bucket")]


def test_a_retried_event_gets_a_whole_retention_again(rt, echo, clock):
    intent = echo.send(0, id="a")
    clock.advance(60)
    intent.retry()
    rt.idle()
    clock.advance(60)
    rt.idle()
    assert kept(rt) == ["a"]
    clock.advance(60)
    rt.idle()
    assert kept(rt) == []


def test_a_waiter_whose_entry_was_compacted_is_released(rt, echo, clock, open_runtime):
    absent = open_runtime(clock=None).stream("echo")
    waiter, holder = absent.send(1), echo.send(2)
    clock.advance(105)
    rt.idle()
    for intent in (waiter, echo.intent(waiter.id)):
        with pytest.raises(quiesce.EventError, match="compacted"):
            intent.result()
    assert holder.result() == 6


def test_a_driver_compacts_by_itself(rt, echo, clock):
    rt.start()
    echo.send(1).result()
    clock.advance(105)
    assert kept(rt) == []


def test_starting_sending_and_serving_load_no_history(rt, echo, open_runtime, monkeypatch):
    with rt.transaction():
        for _ in range(300):
            echo.send(1)
    rt.idle()
    fresh, loaded = open_runtime(event_retention=100), []
    load = fresh.host.backend.load

    def counting(queries):
        snapshot = load(queries)
        loaded.extend(key for document in snapshot.documents for key in document.entries)
        return snapshot

    monkeypatch.setattr(fresh.host.backend, "load", counting)
    again = fresh.handler(lambda number: number, name="echo")
    assert [again.send(1).result(), again.send(2, id="a").result()] == [1, 2]
    fresh.idle()
    assert 0 < len(loaded) < 10


def test_a_damaged_entry_is_dropped_by_name_and_the_next_goes_on(rt, echo, open_runtime):
    remote = open_runtime()
    damaged, fine = remote.stream("echo").send(1, id="a"), remote.stream("echo").send(2)
    remote.host.cell("$events/echo")["a"].set("junk")
    remote.host.cell("$pending/echo")["a"].set(["x", "y"])
    rt.idle()
    with pytest.raises(quiesce.EventDropped, match="'a' of the stream 'echo' is damaged"):
        damaged.result()
    assert fine.result() == 6
