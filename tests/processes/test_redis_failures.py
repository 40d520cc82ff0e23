"""Runtimes on a Redis that restarts, fills, forgets, or cannot be heard."""

import logging
import shutil
from contextlib import closing

import pytest
import redis
from tests.backends.proxy import Proxy
from tests.processes.bank import audit, keep_transferring, transfer
from tests.processes.children import read, until, write

import quiesce
from quiesce import StoreError
from quiesce.backend import ReplyLostError


@pytest.fixture
def url(redis_server):
    return redis_server.url


@pytest.fixture
def rt(url):
    with quiesce.open(url) as rt:
        yield rt


@pytest.fixture
def proxy(redis_server):
    with closing(Proxy(redis_server.port)) as proxy:
        yield proxy


def test_restarts_under_load_lose_and_repeat_nothing(redis_server, url, spawn, elsewhere):
    children = {name: spawn(keep_transferring, url, name) for name in "abc"}
    messages = {name: [child.receive()] for name, child in children.items()}
    for _ in range(3):
        redis_server.kill()
        redis_server.start()
        made = elsewhere(audit, url)
        for name, child in children.items():
            while made[name] + 1 not in messages[name]:  # it has committed since this restart
                messages[name].append(child.receive())
    for name, child in children.items():
        child.send("stop")
        messages[name] += iter(child.receive, "stopped")
    made = elsewhere(audit, url)
    for name, said in messages.items():
        assert [each for each in said if each != "StoreError"] == [*range(1, made[name] + 1)]


def test_a_driver_reconnects_and_catches_up(redis_server, url, rt, elsewhere, caplog):
    caplog.set_level(logging.INFO, "quiesce")
    seen = []
    rt.cell("rows")["a"].set(1)
    rt.cell("rows")["a"].sink(seen.append)
    rt.start()
    redis_server.kill()
    until(lambda: "will keep trying" in caplog.text)
    redis_server.start()
    elsewhere(write, url, {("rows", "a"): 2})
    until(lambda: seen[-1] == 2 and "The store is back" in caplog.text)
    assert seen == [1, 2]
    assert caplog.text.count("will keep trying") == 1
    assert "reloading" not in caplog.text


def test_calls_fail_plainly_while_it_is_down_and_work_afterwards(redis_server, rt):
    cell = rt.cell("counter")
    cell.set(1)
    seen = []
    cell.sink(seen.append)
    redis_server.kill()
    for call in (lambda: cell.set(2), cell.get, lambda: cell.update(lambda count: count + 1)):
        with pytest.raises(StoreError, match="cannot be reached") as caught:
            call()
        assert not isinstance(caught.value, ReplyLostError)
    redis_server.start()
    cell.set(3)
    assert seen == [1, 3]


@pytest.mark.parametrize("side", ["request", "reply"])
def test_a_commit_that_is_cut_off_applies_once(url, proxy, elsewhere, side):
    with quiesce.open(proxy.url) as rt:
        transfer(rt, "first")
        seen = []
        rt.cell("right").sink(seen.append)
        tries = []

        def move():
            tries.append(transfer(rt, "cut off"))
            proxy.lose(side, b"cut off")

        rt.transact(move)
        assert (proxy.cuts, tries, seen) == (1, [1], [1, 2])
    assert elsewhere(audit, url) == {"first": 1, "cut off": 1}


def transfer_once(rt, pipe, name):
    return transfer(rt, name)


@pytest.mark.parametrize("meanwhile", ["another commit", "a restart"])
def test_a_lost_reply_applies_once_whatever_comes_before_the_retry(
    redis_server, url, proxy, elsewhere, meanwhile
):
    def interfere():
        if meanwhile == "a restart":
            redis_server.kill()
            redis_server.start()
        elsewhere(transfer_once, url, "other")

    with quiesce.open(proxy.url) as rt:
        transfer(rt, "first")
        with rt.transaction():
            transfer(rt, "cut off")
            proxy.lose("reply", b"cut off", interfere)
        assert proxy.cuts == 1
        assert audit(rt) == elsewhere(audit, url) == {"first": 1, "cut off": 1, "other": 1}


def test_a_lost_reply_that_the_log_cannot_settle_is_reported_and_not_repeated(
    url, proxy, elsewhere
):
    def overrun_the_log():
        elsewhere(write, f"{url}?log_commits=4", *[{("rows", "n"): n} for n in range(10)])

    with quiesce.open(proxy.url) as rt:
        transfer(rt, "first")

        def move():
            transfer(rt, "cut off")
            proxy.lose("reply", b"cut off", overrun_the_log)

        with pytest.raises(ReplyLostError, match="may or may not"):
            rt.transact(move)
        assert audit(rt) == {"first": 1, "cut off": 1}


def test_a_full_redis_is_a_clear_error_and_loses_nothing(redis_server, url, rt, elsewhere):
    rows = rt.cell("rows", default={})
    sizes = []
    rt.effect(lambda: sizes.append(len(rows.keys())))
    with redis.Redis("127.0.0.1", redis_server.port) as admin:
        admin.config_set("maxmemory", admin.info()["used_memory"] + 2**20)
        with pytest.raises(StoreError, match=r"is full.*maxmemory"):
            for number in range(100):
                with rt.transaction():
                    rows[f"{number} a"].set(bytes(30_000))
                    rows[f"{number} b"].set(bytes(30_000))
        admin.config_set("maxmemory", 1)
        assert number > 0
        assert sizes == [*range(0, 2 * number + 1, 2)]
        expected = {f"{each} {half}": bytes(30_000) for each in range(number) for half in "ab"}
        assert elsewhere(read, url, "rows") == [expected]
        rows.delete()
        admin.config_set("maxmemory", 0)
    rows["with room again"].set(1)
    assert elsewhere(read, url, "rows") == [{"with room again": 1}]


def restart_from(server, backup=None):
    """Crash, and come back with an older append-only file or with none."""
    server.kill()
    shutil.rmtree(server.directory / "appendonlydir")
    if backup is not None:
        shutil.copytree(backup, server.directory / "appendonlydir")
    server.start()


@pytest.mark.parametrize("commits_since", [0, 1, 5], ids=["behind", "level", "ahead"])
def test_a_redis_that_lost_its_last_commit_is_noticed(
    redis_server, url, rt, elsewhere, tmp_path, caplog, commits_since
):
    rows = rt.cell("rows")
    rows.set({"kept": 1, "lost": 1})
    shutil.copytree(redis_server.directory / "appendonlydir", tmp_path / "backup")
    rows["lost"].set(2)
    runs = []
    for key in ("kept", "lost"):
        rows[key].sink(lambda value, key=key: runs.append((key, value)))
    restart_from(redis_server, tmp_path / "backup")
    elsewhere(write, url, *[{("other", "n"): n} for n in range(commits_since)])
    assert rows["lost"].get() == 1
    assert runs == [("kept", 1), ("lost", 2), ("lost", 1)]
    assert caplog.text.count("reloading") == 1


def test_a_write_after_everything_was_lost_rests_on_nothing_that_is_gone(
    redis_server, url, rt, elsewhere, caplog
):
    rows = rt.cell("rows")
    rows.set({"a": {"x": 1}, "b": 2})
    restart_from(redis_server)
    rows["a"]["y"].set(3)
    assert [rows.get()] == elsewhere(read, url, "rows") == [{"a": {"y": 3}}]
    assert "no longer has commits that it acknowledged" in caplog.text


def test_a_driver_notices_that_everything_was_lost(redis_server, rt, caplog):
    rows = rt.cell("rows", default={})
    rows["a"].set(1)
    seen = []
    rt.computed(lambda: sum(rows.get().values()), name="total").sink(seen.append)
    rt.start()
    restart_from(redis_server)
    until(lambda: len(seen) == 2)
    assert seen == [1, 0]
    assert "no longer has commits that it acknowledged" in caplog.text
