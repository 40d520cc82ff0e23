"""Which of several runtimes handles an event."""

import threading
import time

import pytest

import quiesce

PATIENCE = 60


def who(runtime, name):
    return runtime.handler(lambda _: name, name="who")


def test_serve_false_handles_nothing_and_takes_no_lease(open_runtime):
    client = open_runtime(serve=False).start()
    intent = who(client, "client").send()
    client.idle()
    assert (intent.status, client.host.held(["$piece/main"])) == ("pending", [False])
    who(open_runtime().start(), "server")
    assert intent.result() == "server"


def test_with_no_driver_only_send_result_and_idle_handle_events(rt, open_runtime):
    stream, remote = who(rt, "here"), open_runtime().stream("who")
    for call in (stream.send, lambda id: stream.intent(id).result(), lambda _: rt.idle()):
        intent = remote.send()
        rt.cell("x").set(rt.cell("x").get(0) + 1)
        assert intent.status == "pending"
        call(intent.id)
        assert intent.status == "consequenced"
    assert rt.host.held(["$piece/main"]) == [False]


def test_one_driver_serves_and_the_others_stand_by_until_it_closes(open_runtime):
    first, second, undriven = open_runtime().start(), open_runtime().start(), open_runtime()
    assert who(first, "first").send().result() == "first"
    streams = [who(second, "second"), who(undriven, "undriven")]
    assert [stream.send().result() for stream in streams * 2] == ["first"] * 4
    first.close()
    assert streams[0].send().result() == "second"
    second.close()
    assert undriven.host.held(["$piece/main"]) == [False]
    assert streams[1].send().result() == "undriven"


def test_nothing_is_handled_while_another_holds_the_lease(rt, open_runtime):
    lease = open_runtime().host.lease("$piece/main", PATIENCE)
    assert lease.acquire()
    intent = who(rt, "here").send()
    rt.idle()
    assert intent.status == "pending"
    lease.release()
    assert intent.result() == "here"


def test_each_piece_has_a_lease_of_its_own_which_stop_frees(open_runtime):
    first, second = open_runtime().start(), open_runtime().start()
    assert who(first.piece("a"), "first").send().result() == "first"
    assert who(second.piece("b"), "second").send().result() == "second"
    standby = who(second.piece("a"), "second")
    first.piece("a").stop()
    assert standby.send().result() == "second"


def test_a_stopped_piece_can_be_declared_again(rt):
    old = who(rt.piece("a"), "old")
    assert old.send().result() == "old"
    rt.piece("a").stop()
    intent = old.send()
    assert intent.status == "pending"
    who(rt.piece("a"), "new")
    assert intent.result() == "new"


def test_the_lease_is_renewed_while_a_handler_runs(open_runtime, monkeypatch):
    rt, renewed = open_runtime(lease=1.5), threading.Semaphore(0)
    acquire = rt.host.backend.acquire

    @rt.handler
    def slow(_):
        def counting(*arguments):
            taken = acquire(*arguments)
            renewed.release()
            return taken

        monkeypatch.setattr(rt.host.backend, "acquire", counting)
        return renewed.acquire(timeout=PATIENCE)

    rt.start()
    assert slow.send().result() is True


def test_a_server_that_lost_its_lease_commits_nothing(open_runtime):
    rt, rival = open_runtime(clock=None), open_runtime(clock=None)
    usurped, lease = threading.Event(), rival.host.lease("$piece/main", PATIENCE)

    @rt.handler
    def write(_):
        rt.cell("x").set(1)
        if not usurped.is_set():
            backend = rival.host.backend
            backend.release("$piece/main", *backend.holders(["$piece/main"]))
            assert lease.acquire()
            usurped.set()

    intent = rt.start().stream("write").send()
    assert usurped.wait(PATIENCE)
    rt.idle()
    assert (intent.status, rt.cell("x").exists()) == ("pending", False)
    lease.release()
    intent.result(PATIENCE)
    assert rt.cell("x").get() == 1


def test_a_handler_may_close_its_runtime(open_runtime):
    rt, remote = open_runtime(), open_runtime()
    rt.handler(lambda _: rt.close(), name="quit")
    intents = [remote.stream("quit").send() for _ in range(2)]
    rt.run()
    assert [intent.status for intent in intents] == ["consequenced", "pending"]


def test_threads_that_send_at_once_each_get_their_own_result(open_runtime):
    rt = open_runtime(clock=None).start()
    count, results = rt.cell("count", default=0), []
    bump = rt.handler(lambda _: count.update(lambda value: value + 1), name="bump")

    def send():
        results.extend([bump.send().result(PATIENCE) for _ in range(20)])

    threads = [threading.Thread(target=send) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(results) == list(range(1, 81))


def test_a_lease_has_one_holder_and_lapses_when_not_renewed(open_runtime, monkeypatch):
    first, second = open_runtime().host, open_runtime().host
    mine, theirs = first.lease("x", 0.3), second.lease("x", PATIENCE)
    assert (theirs.acquire(), mine.acquire(), mine.held) == (True, False, False)
    theirs.release()
    assert mine.acquire()

    def away(*arguments):
        raise quiesce.StoreError("away")

    monkeypatch.setattr(first.backend, "acquire", away)
    while not theirs.acquire():
        time.sleep(0.02)
    assert not mine.held
    with pytest.raises(quiesce.ConfigError, match="positive"):
        first.lease("x", 0)


def test_a_lease_lasts_15_seconds_and_an_entry_a_day(rt):
    assert (rt.host.settings["lease"], rt.host.settings["event_retention"]) == (15, 24 * 3600)
