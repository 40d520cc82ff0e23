"""Labels on events, tasks and echoes."""

import pytest

from quiesce import EventError
from quiesce_plugins.cfc import FlowError, label, labels
from quiesce_plugins.tasks import task


def test_a_payload_carries_its_senders_label_down_a_chain(rt, secret):
    out = rt.cell("out")
    store = rt.handler(lambda value: out.set(value), name="store")
    relay = rt.handler(lambda value: store.send(value).id, name="relay")
    rt.transact(lambda: relay.send(secret.get()))
    rt.idle()
    assert (out.get(), labels(out)) == (1, {"pii"})


def test_events_of_one_wave_do_not_taint_each_other(rt, secret):
    out = rt.cell("out")
    store = rt.handler(lambda key: out[key].set(secret.get() if key == "b" else 0), name="store")
    rt.transact(lambda: [store.send(key) for key in "abc"])
    rt.idle()
    assert [labels(out[key]) for key in "abc"] == [set(), {"pii"}, set()]


def test_a_later_event_of_a_wave_sees_the_labels_of_an_earlier(rt, secret):
    first, second = rt.cell("first"), rt.cell("second")
    one = rt.handler(lambda _: first.set(secret.get()), name="one")
    two = rt.handler(lambda _: second.set(first.get()), name="two")
    rt.transact(lambda: [one.send(None), two.send(None)])
    rt.idle()
    assert labels(second) == {"pii"}


def test_an_event_sent_by_a_triggered_run(rt, secret):
    out, runs = rt.cell("out"), []
    store = rt.handler(lambda value: out.set(value), name="store")
    rt.effect(lambda: store.send(0) if runs else runs.append(secret.get()))
    secret.set(2)
    rt.idle()
    assert labels(out) == {"pii"}


def test_a_handlers_ceiling_covers_its_payload(rt, secret):
    seen = []
    post = rt.handler(lambda value: seen.append(value), name="post", ceiling=[])
    with pytest.raises(EventError, match=r"FlowError.*'pii'"):
        rt.transact(lambda: post.send(secret.get())).result()
    post.send("public").result()
    assert seen == ["public"]


def test_a_retried_event_keeps_its_label(rt, secret):
    divisor, out = rt.cell("divisor", default=0), rt.cell("out")
    divide = rt.handler(lambda value: out.set(value // divisor.get()), name="divide")
    intent = rt.transact(lambda: divide.send(secret.get()))
    with pytest.raises(EventError):
        intent.result()
    divisor.set(1)
    intent.retry()
    intent.result()
    assert labels(out) == {"pii"}


def test_a_later_label_does_not_reach_an_event(rt, secret, clock):
    source, out = rt.cell("source", default=7), rt.cell("out")
    store = rt.handler(lambda value: out.set(value), name="store")
    intent = rt.transact(lambda: store.send(source.get(), delay=5))
    label(source, "hr")
    intent.result()
    assert (out.get(), labels(out)) == (7, set())


def test_a_pending_event_keeps_its_label_over_a_restart(rt, secret, open_runtime):
    rt.transact(lambda: rt.stream("store").send(secret.get()))
    rt.close()
    server = open_runtime()
    out = server.cell("out")
    server.handler(lambda value: out.set(value), name="store")
    server.idle()
    assert labels(out) == {"pii"}


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_task_writes_and_sends_with_its_payloads_label(rt, secret, asynchronous):
    written, sent = rt.cell("written"), rt.cell("sent")
    store = rt.handler(lambda value: sent.set(value), name="store")

    def work(value):
        written.set(value)
        store.send(value)

    async def awork(value):
        await written.aset(value)
        await store.asend(value)

    job = task(rt, name="job")(awork if asynchronous else work)
    rt.transact(lambda: job.send(secret.get())).result()
    rt.idle()
    assert labels(written) == labels(sent) == {"pii"}
    job.send(0).result()
    rt.idle()
    assert labels(written) == labels(sent) == set()


def test_a_tasks_second_try_is_labelled(rt, secret):
    out, tries = rt.cell("out"), []

    @task(rt)
    def job(value):
        tries.append(value)
        out.set(value // (len(tries) - 1))

    rt.transact(lambda: job.send(secret.get())).result()
    assert (tries, labels(out)) == ([1, 1], {"pii"})


class TestOverlay:
    @staticmethod
    def declare(rt):
        secret, out = rt.cell("secret"), rt.cell("out", default=0)
        store = rt.handler(lambda value: out.set(value), name="store")
        rt.handler(lambda _: out.set(secret.get()), name="copy")
        rt.handler(lambda _: store.send(secret.get()).id, name="relay")
        return out

    @pytest.fixture
    def client(self, open_runtime, secret):
        return open_runtime(serve=False, overlay=True)

    @pytest.mark.parametrize("stream", ["store", "copy", "relay"])
    def test_an_echo_is_labelled_as_the_real_write_is(self, rt, client, stream):
        out, seen = self.declare(client), []
        out.sink(seen.append, ceiling=[])
        payload = client.cell("secret").get if stream == "store" else int
        intent = client.transact(lambda: client.stream(stream).send(payload()))
        assert (intent.status, out.get(), labels(out)) == ("pending", 1, {"pii"})
        assert labels(rt.cell("out")) == set()
        self.declare(rt)
        rt.idle()
        assert (intent.status, out.get(), labels(out)) == ("consequenced", 1, {"pii"})
        assert seen == [0]

    def test_a_withdrawn_echo_takes_its_label_away(self, client):
        out = self.declare(client)
        client.stream("copy").send(None).cancel()
        assert (out.get(), labels(out)) == (0, set())

    def test_a_new_label_reaches_a_pending_echo(self, client, secret):
        out = self.declare(client)
        client.stream("copy").send(None)
        label(secret, "hr")
        assert labels(out) == {"pii", "hr"}


def test_reading_a_reason_within_a_node_takes_its_label(rt, secret):
    intent = rt.handler(lambda _: int(f"x{secret.get()}"), name="parse").send(None)
    assert labels(rt.computed(lambda: intent.reason)) == {"pii"}
    with pytest.raises(FlowError):
        rt.computed(lambda: intent.reason, ceiling=[]).get()
    assert "x1" in intent.reason
