"""`send` and `events`."""

import pytest
from tests.cli.terminal import cursor

import quiesce


@pytest.fixture
def sold(rt):
    """Declares the handler `sell`, and is the list of what it has sold."""
    sold = rt.cell("sold", default=[])

    @rt.handler
    def sell(sku: str) -> dict:
        if sku == "rum":
            raise quiesce.Drop("no licence")
        if sku == "gin":
            raise ValueError("none left")
        sold.append(sku)
        return {"sold": sku}

    return sold


def test_send_prints_the_result_and_an_id_is_handled_once(rt, cli, sold):
    rt.start()
    assert cli("send", "sell", '"tea"', "--id", "a").json == {"sold": "tea"}
    assert cli("send", "sell", '"jam"', "--id", "a").json == {"sold": "tea"}
    assert sold.get() == ["tea"]


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [('"rum"', "dropped: no licence"), ('"gin"', "none left"), ("-5", "dropped: ")],
)
def test_send_fails_if_the_event_does(rt, cli, sold, payload, complaint):
    rt.start()
    assert complaint in cli("send", "sell", payload).error


def test_an_event_that_nobody_serves_stays_pending(rt, cli):
    assert "still pending" in cli("send", "sell", 1, "--id=a", "--timeout=0.01").error
    [id] = cli("send", "sell", 2, "--no-wait", "--delay=3600").lines
    assert rt.stream("sell").intent(id).status == "pending"
    listed = {each["id"]: each for each in cli("events", "--json").json}
    assert {id: each["payload"] for id, each in listed.items()} == {"a": 1, id: 2}
    assert listed[id]["due"] == pytest.approx(listed[id]["sent"] + 3600, abs=1)
    assert "due in 3," in cli("events", "list", "sell", id).text


@pytest.mark.parametrize(
    "option", ["--delay=-1", "--delay=nan", "--delay=inf", "--ttl=nan", "--timeout=nan", "--id="]
)
def test_a_bad_option_sends_nothing(rt, cli, option):
    assert option[2:].partition("=")[0] in cli("send", "sell", "1", option).error
    assert cursor(rt).sequence == 0


def test_listing_retrying_and_dropping(rt, cli, sold):
    def statuses(*words):
        return {each["id"]: each["status"] for each in cli("events", *words, "--json").json}

    for sku in ("tea", "rum", "gin"):
        rt.stream("sell").send(sku, id=sku)
    rt.stream("other").send(None, id="x")
    rt.idle()
    assert statuses() == {"rum": "dropped", "gin": "errored", "x": "pending"}
    assert statuses("--pending") == {"x": "pending"}
    assert statuses("list", "sell", "--all")["tea"] == "consequenced"
    assert 'result: {"sold": "tea"}' in cli("events", "--all").text
    assert statuses("retry", "sell", "rum", "gin") == {"rum": "pending", "gin": "pending"}
    assert statuses("drop", "other", "x") == {"x": "dropped"}
    assert rt.stream("other").intent("x").status == "dropped"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["drop", "sell", "a", "nosuch"], "no event 'nosuch'"),
        (["retry", "sell", "a"], "only a failed one"),
        (["drop", "sell"], "say which"),
        (["list", "sel"], "These have: sell"),
        (["sell"], "retry"),
    ],
)
def test_a_mistake_changes_no_event(rt, cli, words, complaint):
    rt.stream("sell").send(1, id="a")
    before = cursor(rt)
    assert complaint in cli("events", *words).error
    assert cursor(rt) == before
