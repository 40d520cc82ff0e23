"""What the overlay keeps, and what it costs when it is off."""

import gc

import pytest
from tests.overlay.journal import Journal

import quiesce
from quiesce.plugin import Event


def alive(kind):
    gc.collect()
    return sum(isinstance(each, kind) for each in gc.get_objects())


def test_memory_follows_the_pending_intents_though_nobody_waits(open_client, open_runtime):
    def declare(rt):
        return rt.handler(rt.cell("last").set, name="put")

    client, server = open_client(), open_runtime()
    put = declare(client)
    declare(server)
    before = alive(quiesce.Intent | Event)
    for round in range(3):
        client.transact(lambda round=round: [put.send([round, n]) for n in range(50)] and None)
        assert client.stats()["overlay_entries"] == 50
        server.idle()
        client.idle()
        assert client.stats()["overlay_entries"] == 0
    assert alive(quiesce.Intent | Event) <= before


def test_it_is_off_by_default_and_then_holds_on_to_nothing(open_runtime):
    client = Journal(open_runtime(serve=False))
    before = alive(quiesce.Intent)
    client.add.send("a")
    assert (client.words.get(), client.calls) == ([], [])
    assert "overlay_entries" not in client.rt.stats()
    assert alive(quiesce.Intent) <= before  # which a hook on intents would keep


def test_the_environment_can_switch_it_on(open_runtime, monkeypatch):
    monkeypatch.setenv("QUIESCE_OVERLAY", "true")
    client = Journal(open_runtime(serve=False))
    client.add.send("a")
    assert client.words.get() == ["a"]


def test_a_bad_setting_is_named(open_runtime):
    with pytest.raises(quiesce.ConfigError, match="overlay"):
        open_runtime(overlay="perhaps")
    with pytest.raises(quiesce.ConfigError, match=r"listener.*sink"):
        open_runtime(intent_watcher="poller")
