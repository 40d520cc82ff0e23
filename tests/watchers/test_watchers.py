"""What the built-in watchers do beyond the contract."""

import pytest

import quiesce


@pytest.fixture(params=["listener", "sink"])
def client(request, open_runtime):
    return open_runtime(serve=False, intent_watcher=request.param)


def test_a_link_in_a_payload_is_neither_followed_nor_demanded(client):
    runs = []
    costly = client.computed(lambda: runs.append("costly"), name="costly")
    intent = client.stream("work").send(costly)
    client.idle()
    assert (intent.status, runs) == ("pending", [])


def test_the_sink_reads_only_keys_and_marks(open_runtime):
    client = open_runtime(serve=False, intent_watcher="sink")
    intent = client.stream("work").send({"link": client.cell("other")}, id="one")
    (node,) = client.graph()
    assert (node["kind"], node["name"], intent.status) == ("effect", "$intents/work", "pending")
    assert len(node["reads"]) == 2 and "status" in str(node["reads"][1])


def test_stopping_the_main_piece_leaves_the_watch(client, rt):
    heard = []
    client.on_outcome(lambda intent: heard.append(intent.id))
    client.stream("work").send(id="one")
    client.stop()
    rt.stream("work").intent("one").cancel()
    client.idle()
    assert heard == ["one"]


def test_an_entry_that_is_compacted_unseen_releases_its_waiter(client, open_runtime, clock):
    server = open_runtime(event_retention=10)
    server.handler(lambda: 1, name="work")
    intent = client.stream("work").send()

    def serve_and_compact():
        server.idle()
        server.host.cell(server.host.events.document("work"))[intent.id].delete()

    client.host.call_at(clock.now() + 1, serve_and_compact)
    with pytest.raises(quiesce.EventError, match="compacted"):
        intent.result(20)


def test_a_damaged_entry_does_not_hide_the_other_marks(client, rt):
    rt.host.cell(rt.host.events.document("work"))["damaged"].set(7)
    heard = []
    client.on_outcome(lambda intent: heard.append(intent.id))
    client.stream("work").send(id="one")
    rt.stream("work").intent("one").cancel()
    client.idle()
    assert heard == ["one"]


def test_an_intent_that_nobody_holds_is_not_watched(client):
    for _ in range(20):
        client.stream("first").send()
    kept = client.stream("second").send()
    assert client.stats()["subscriptions"] + len(client.graph()) == 1
    assert kept.status == "pending"


def test_a_failure_is_heard_though_the_first_call_after_it_retries(client, rt):
    heard = []
    client.on_outcome(lambda intent: heard.append(intent.status))
    intent = client.stream("work").send()
    rt.stream("work").intent(intent.id).cancel()
    assert intent.retry()
    assert (heard, intent.status) == (["dropped"], "pending")
