"""Nothing speculative, and nothing computed from it, reaches the store."""

import pytest

import quiesce
from quiesce_plugins.tasks import task

GUESS = b"speculative-guess"


class Guessing:
    """A handler that writes GUESS on a client, and "real" on a server."""

    def __init__(self, rt):
        self.rt = rt
        self.state = rt.cell("state", default={"word": "old"})
        self.word = self.state["word"]
        self.text = GUESS.decode() if rt.host.settings["overlay"] else "real"
        self.guess = rt.handler(lambda: self.word.set(self.text), name="guess")


@pytest.fixture
def client(open_client):
    return Guessing(open_client())


@pytest.fixture
def serve(open_runtime):
    return lambda: Guessing(open_runtime()).rt.idle()


def test_transactions_read_confirmed_state(client, stored_bytes):
    seen, copy = [], client.rt.cell("copy")
    client.word.sink(seen.append)
    loud = client.rt.computed(lambda: client.word.get() + "!", name="loud")
    client.guess.send()
    assert loud.get() == client.text + "!"
    assert client.rt.transact(loud.get) == "old!"
    with client.rt.transaction():
        copy.set(client.word.get())
    assert client.word.update(str.upper) == "OLD"
    client.state["other"].set(1)
    assert (copy.get(), seen) == ("old", ["old", client.text])
    assert GUESS not in stored_bytes()


def test_detached_transactions_read_confirmed_state(client):
    client.guess.send()
    with client.rt.host.detach():
        assert client.word.get() == "old"
    assert client.word.get() == client.text


@pytest.mark.parametrize("how", ["set", "update", "send", "derived", "whole"])
def test_an_effect_that_read_an_echo_may_not_write(client, serve, stored_bytes, caplog, how):
    rt, copy = client.rt, client.rt.cell("copy", default="")
    derived = rt.computed(lambda: client.word.get(), name="derived")

    @rt.effect
    def mirror():
        if how == "update":
            copy.update(lambda _: client.word.get())
        elif how == "send":
            word = client.word.get()
            rt.stream("elsewhere").send(word, id=word)
        elif how == "whole":
            copy.set(client.state.get()["word"])
        else:
            copy.set((derived if how == "derived" else client.word).get())

    client.guess.send()
    assert "'mirror' has read the echo of a pending event" in caplog.text
    serve()
    rt.idle()
    assert GUESS not in stored_bytes()
    assert rt.host.events.get("elsewhere", "real") if how == "send" else copy.get() == "real"


def test_a_refused_effect_runs_again_though_the_echo_was_right(open_client, open_runtime):
    def declare(rt):
        return rt.handler(rt.cell("word").set, name="put")

    client, server = open_client(), open_runtime()
    declare(server)
    client.cell("word", default="old").sink(client.cell("copy").set)
    declare(client).send("new")
    assert server.cell("copy").get() == "old"
    server.idle()
    client.idle()
    assert server.cell("copy").get() == "new"


def test_an_effect_that_read_no_echo_writes_beneath_the_overlay(client, rt, stored_bytes):
    source = client.rt.cell("source", default="first")
    source.sink(client.word.set)
    client.guess.send()
    rt.cell("source").set("second")
    client.rt.idle()
    assert (client.word.get(), rt.cell("state").get()) == (client.text, {"word": "second"})
    assert GUESS not in stored_bytes()


@pytest.mark.parametrize("publish", [False, True])
@pytest.mark.parametrize("end", ["idle", "close", "stop", "withdraw"])
def test_results_computed_from_an_echo_are_not_stored(client, rt, stored_bytes, publish, end):
    loud = client.rt.computed(lambda: client.word.get() + "!", name="loud", publish=publish)
    intent = client.guess.send()
    assert loud.get() == client.text + "!"
    if end == "withdraw":
        intent.cancel()
    getattr(client.rt, "idle" if end == "withdraw" else end)()
    assert GUESS not in stored_bytes()
    assert rt.result("loud").get("old!") == "old!"


def test_results_are_stored_once_the_overlay_is_gone(client, rt, serve):
    client.rt.computed(lambda: client.word.get() + "!", name="loud", publish=True)
    client.guess.send()
    serve()
    client.rt.idle()
    assert rt.result("loud").get() == "real!"


@pytest.mark.parametrize("surface", ["writes", "envelopes"])
def test_side_writes_computed_from_an_echo_stay_in_the_overlay(
    client, rt, serve, stored_bytes, surface
):
    copy, seen = client.rt.cell("copy"), []
    client.rt.computed(lambda: copy.set(client.word.get()), name="copier", **{surface: [copy]})
    copy.sink(seen.append)
    client.guess.send()
    assert (seen, rt.cell("copy").get()) == (["old", client.text], "old")
    serve()
    client.rt.idle()
    assert (seen, rt.cell("copy").get()) == (["old", client.text, "real"], "real")
    assert GUESS not in stored_bytes()


def test_a_side_write_is_stored_once_a_right_echo_is_confirmed(open_client, open_runtime):
    client, server = open_client(), open_runtime()
    word, copy = client.cell("word", default="old"), client.cell("copy")
    server.handler(server.cell("word").set, name="put")
    client.computed(lambda: copy.set(word.get()), name="copier", envelopes=[copy])
    client.handler(word.set, name="put").send("new")
    assert (copy.get(), server.cell("copy").get()) == ("new", "old")
    server.idle()
    client.idle()
    assert server.cell("copy").get() == "new"


def test_a_gated_computation_does_not_carry_an_echo_into_the_store(client, stored_bytes, clock):
    held = client.rt.computed(lambda: client.word.get(), name="held", debounce=5, publish=True)
    copy = client.rt.cell("copy")
    held.sink(copy.set)
    intent = client.guess.send()
    assert held.pull() == client.text
    intent.cancel()
    client.rt.effect(lambda: client.rt.cell("late").set(held.get()))
    client.rt.idle()
    assert (held.get(), copy.get()) == ("old", "old")
    assert GUESS not in stored_bytes()


def test_no_task_runs_for_an_echo(open_client, stored_bytes):
    rt, ran = open_client(serve=True), []

    @task(rt)
    def charge(order: str) -> None:
        ran.append(order)

    other = open_client().host.lease("$piece/main", 60)
    assert other.acquire()  # so that the handler is only echoed
    place = rt.handler(lambda: charge.send(GUESS.decode()).id, name="place")
    intent = place.send()
    rt.idle()
    assert (ran, intent.status, rt.stats()["overlay_entries"]) == ([], "pending", 1)
    assert GUESS not in stored_bytes()
    other.release()


def test_hooks_hear_of_no_commit_for_an_echo(open_client):
    documents = set()

    class Spy:
        @quiesce.hookimpl
        def quiesce_committed(self, changes):
            documents.update(change.document for change in changes)

    client = Guessing(open_client(plugins=[Spy()]))
    client.guess.send()
    assert client.word.get() == client.text
    assert documents == {"$events/guess", "$pending/guess"}
