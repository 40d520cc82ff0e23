"""What a client shows, from `send` until the mark."""

import pytest
from tests.overlay.journal import Journal

import quiesce


@pytest.fixture
def client(open_client):
    return Journal(open_client())


@pytest.fixture
def server(open_runtime):
    return Journal(open_runtime())


def test_send_shows_at_once_to_gets_computations_and_effects(client, server):
    length = client.rt.computed(lambda: len(client.words.get()), name="length")
    seen = client.watch()
    intent = client.add.send("a")
    assert (seen, client.words.get(), length.get()) == (["", "a"], ["a"], 1)
    assert (intent.status, server.words.get(), client.calls) == ("pending", [], ["a"])


def test_an_echo_is_not_a_result(client):
    with pytest.raises(TimeoutError):
        client.add.send("a").result(0)


def test_each_send_runs_only_its_own_handler(client):
    for word in "abc":
        client.add.send(word)
    assert (client.calls, client.entries) == (["a", "b", "c"], 3)


def test_the_echo_retires_in_the_step_that_shows_the_real_writes(client, server):
    seen = client.watch()
    intents = [client.add.send(word) for word in "ab"]
    server.rt.idle()
    assert [intent.result() for intent in intents] == [1, 2]
    assert (seen, client.calls, client.entries) == (["", "a", "ab"], ["a", "b"], 0)


def test_a_confirmed_echo_reruns_no_computation(client, server):
    runs = []
    length = client.rt.computed(lambda: runs.append(0) or len(client.words.get()), name="length")
    length.sink(lambda _: None)
    client.add.send("a")
    server.rt.idle()
    assert (client.entries, length.get(), len(runs)) == (0, 1, 2)


@pytest.mark.parametrize("outcome", ["errored", "dropped"])
def test_the_echo_of_a_failure_is_withdrawn(client, server, outcome):
    seen = client.watch()
    failed, _ = client.add.send("a>c"), client.add.send("b")
    server.banned["a"].set(outcome)
    server.rt.idle()
    assert (failed.status, seen, client.entries) == (outcome, ["", "ac", "acb", "b"], 0)


def test_cancel_withdraws_an_echo_and_retry_puts_it_last(client):
    seen = client.watch()
    first, _ = client.add.send("a"), client.add.send("b")
    assert first.cancel() and first.retry()
    assert seen == ["", "a", "ab", "b", "ba"]


def test_a_retry_from_an_outcome_subscriber_goes_last_too(client, server):
    client.rt.on_outcome(lambda intent: intent.retry())
    first, _ = client.add.send("a"), client.add.send("b")
    server.add.intent(first.id).cancel()
    client.rt.idle()
    assert client.words.get() == ["b", "a"]


def test_pending_intents_run_again_in_order_on_the_new_state(client, server):
    seen = client.watch()
    client.add.send("a")
    client.add.send("b")
    server.words.set(["x"])
    client.rt.idle()
    assert (seen, client.calls) == (["", "a", "ab", "xab"], ["a", "b", "a", "b"])


def test_a_change_elsewhere_runs_no_echo_again(client, server):
    other = client.rt.cell("other", default=0)
    other.sink(lambda _: None)
    client.add.send("a")
    server.rt.cell("other").set(1)
    server.banned["z"].set("dropped")
    assert (other.get(), client.calls) == (1, ["a"])


def test_a_handler_that_raises_here_has_no_echo_until_it_succeeds(client, server, caplog):
    server.banned["a"].set("errored")
    seen = client.watch()
    intent = client.add.send("a>b")
    assert (seen, intent.status, caplog.records) == ([""], "pending", [])
    server.banned["a"].delete()
    client.rt.idle()
    assert seen == ["", "ab"]


def test_a_repeated_id_is_echoed_once_and_a_finished_one_never(client, server):
    seen = client.watch()
    client.add.send("a", id="one")
    client.add.send("b", id="one")
    server.rt.idle()
    client.add.send("c", id="one")
    assert (seen, client.calls, client.entries) == (["", "a"], ["a"], 0)


def test_sends_in_a_transaction_are_echoed_only_if_it_commits(client):
    seen = client.watch()
    with pytest.raises(ZeroDivisionError):
        client.rt.transact(lambda: [client.add.send("x"), 1 / 0])
    client.rt.transact(lambda: [client.add.send(word) for word in "ab"])
    assert (seen, client.calls) == (["", "ab"], ["a", "b"])


def test_a_delayed_event_and_one_with_no_handler_here_have_no_echo(client):
    remind = client.rt.handler(lambda word: client.add.send(word, delay=60).id, name="remind")
    client.add.send("a", delay=60)
    client.rt.stream("elsewhere").send("b")
    remind.send("c")
    assert (client.words.get(), client.entries) == ([], 1)


def test_a_stream_found_by_name_is_echoed(client):
    client.rt.stream("add").send("a")
    assert client.words.get() == ["a"]


def test_an_echo_that_cancels_an_event_leaves_its_status_alone(client, server):
    undo = client.rt.handler(lambda id: client.add.intent(id).cancel(), name="undo")
    heard = []
    client.rt.on_outcome(heard.append)
    intent = client.add.send("a", delay=60)
    undo.send(intent.id)
    assert (intent.status, heard) == ("pending", [])


def test_a_runtime_that_serves_can_have_the_overlay_too(open_client):
    both = Journal(open_client(serve=True))
    seen = both.watch()
    assert both.add.send("a>b").result() == 1
    assert (both.entries, seen) == (0, ["", "ab"])


def test_echoes_survive_falling_off_the_log(client, open_runtime, store):
    server = Journal(open_runtime(f"{store}?log_commits=2"))
    seen = client.watch()
    client.add.send("a")
    server.rt.idle()
    for count in range(150):
        server.rt.cell("other").set(count)
    client.add.send("b")
    assert (seen, client.entries) == (["", "a", "ab"], 1)


def test_a_driven_client_never_sees_a_step_back(open_client, open_runtime):
    client = Journal(open_client(clock=None))
    server = Journal(open_runtime(clock=None))
    seen = client.watch()
    client.rt.start()
    server.rt.start()
    words = [chr(ord("A") + number) for number in range(40)]
    assert [client.add.send(word) for word in words][-1].result(60) == 40
    assert seen == ["".join(words[:count]) for count in range(41)]


class TestChildren:
    """Only the streams that the server has handlers for move on, so each step can be looked at."""

    @staticmethod
    def declare(journal, piece, child_id=None):
        def outer(text):
            journal.words.append("(")
            if journal.banned["child"].get(None) is None:
                journal.rt.stream("add").send(text, id=child_id)

        return journal.rt.piece(piece).handler(outer)

    @pytest.fixture
    def parents_only(self, open_runtime):
        journal = Journal(open_runtime())
        journal.add.cancel()
        return journal

    def test_a_childs_echo_lasts_until_its_own_mark(self, client, parents_only, open_runtime):
        self.declare(parents_only, "p")
        seen = client.watch()
        parent = self.declare(client, "p").send("a>b")
        assert (seen, client.entries) == (["", "(ab"], 3)
        parents_only.rt.idle()
        assert (parent.status, parents_only.words.get()) == ("consequenced", ["("])
        assert (seen, client.entries) == (["", "(ab"], 2)
        Journal(open_runtime()).rt.idle()
        assert (client.entries, seen, parents_only.words.get()) == (0, ["", "(ab"], list("(ab"))

    def test_or_until_the_parent_commits_without_it(self, client, parents_only):
        self.declare(parents_only, "p")
        seen = client.watch()
        self.declare(client, "p").send("a>b")
        parents_only.banned["child"].set(True)
        parents_only.rt.idle()
        assert (client.entries, seen) == (0, ["", "(ab", "("])

    def test_a_stored_child_that_fails_is_withdrawn(self, client, parents_only):
        self.declare(parents_only, "p")
        seen = client.watch()
        self.declare(client, "p").send("a")
        parents_only.rt.idle()
        assert client.entries == 1
        (child,) = parents_only.rt.host.events.entries("add")
        parents_only.add.intent(child.id).cancel()
        assert (client.entries, seen) == (0, ["", "(a", "("])

    @pytest.mark.parametrize("child_id", [None, "chosen"])
    def test_a_grandchild_is_found_though_two_marks_come_together(
        self, client, open_runtime, child_id
    ):
        def declare(rt):
            middle = rt.handler(lambda word: rt.stream("add").send(word).id, name="middle")
            return rt.handler(lambda word: middle.send(word, id=child_id).id, name="top")

        server = open_runtime()
        declare(server)
        seen = client.watch()
        declare(client.rt).send("a", id="root")
        server.idle()
        assert (client.entries, seen) == (1, ["", "a"])

    def test_a_child_whose_id_was_sent_before_is_not_echoed(self, client, server):
        server.add.send("a", id="once")
        self.declare(client, "p", "once").send("b")
        assert client.words.get() == ["a", "("]

    def test_a_child_whose_id_is_sent_twice_is_echoed_once(self, client):
        outer = self.declare(client, "p", "once")
        outer.send("a")
        outer.send("b")
        assert client.words.get() == ["(", "a", "("]
        client.add.send("c", id="once")
        assert client.words.get() == ["(", "(", "c"]

    def test_a_handler_that_sends_without_end_is_cut_off(self, client):
        count = client.rt.cell("count", default=0)

        @client.rt.handler
        def tick():
            count.update(lambda count: count + 1)
            tick.send()

        tick.send()
        assert count.get() == client.entries == 1001


def test_echo_is_refused_inside_a_transaction(client):
    event = client.rt.host.events.get("add", client.add.send("a").id)
    with pytest.raises(quiesce.UsageError, match="inside a run or a transaction"):
        client.rt.transact(lambda: client.rt.host.events.echo(event))


class TestGates:
    @pytest.fixture
    def seen(self, client):
        seen = []
        text = client.rt.computed(lambda: "".join(client.words.get()), name="text", debounce=5)
        text.sink(seen.append)
        return seen

    def test_a_gate_holds_an_echo_back_like_any_change(self, client, server, seen, clock):
        client.add.send("a")
        server.rt.idle()
        assert (client.words.get(), seen) == (["a"], [""])
        clock.advance(5)
        assert seen == ["", "a"]

    def test_a_gate_does_not_hold_a_withdrawn_echo(self, client, seen, clock):
        intent = client.add.send("a")
        clock.advance(5)
        intent.cancel()
        assert seen == ["", "a", ""]

    def test_a_transaction_leaves_no_step_back_behind_a_gate(self, client, seen, clock):
        client.add.send("a")
        clock.advance(5)
        (text,) = [node for node in client.rt.host.nodes() if node.name == "text"]
        assert client.rt.transact(text.get) == ""
        assert (text.get(), seen) == ("a", ["", "a"])
