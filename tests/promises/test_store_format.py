"""Every later version opens a store of format 1 whole. docs/store-format.md describes it."""

import ast
import subprocess
import sys
import zlib
from contextlib import closing
from functools import cache

import lmdb
import msgspec
import pytest
import redis
from tests.core.traces import logged
from tests.promises.format_1 import make
from tests.promises.format_1.make import LONG, OTHER_SPACE, START, VALUES, days

import quiesce
from quiesce.backend import Cursor, Query
from quiesce.testing import ManualClock
from quiesce_backends.lmdb import LmdbBackend
from quiesce_backends.redis import RedisBackend
from quiesce_plugins.cfc import any_of, labels

natively = pytest.mark.parametrize("url", ["lmdb", "redis"], indirect=True)


@cache
def lines(name):
    return [ast.literal_eval(line) for line in (make.HERE / name).read_text().splitlines()]


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    """The data file of an LMDB store into which the dump was restored."""
    folder = tmp_path_factory.mktemp("restored")
    restore = ["restore", str(make.HERE / "space.dump"), "--store", str(folder)]
    subprocess.run([sys.executable, "-m", "quiesce_plugins.cli", *restore], check=True)
    return (folder / "data.mdb").read_bytes()


@pytest.fixture(params=["lmdb", pytest.param("redis", marks=pytest.mark.heavy), "dump"])
def url(request, tmp_path):
    if request.param == "redis":
        url = request.getfixturevalue("redis_server").url
        with redis.Redis.from_url(url) as client:
            for command in lines("redis.txt"):
                client.execute_command(*command)
        return url
    if request.param == "dump":
        (tmp_path / "data.mdb").write_bytes(request.getfixturevalue("restored"))
    else:
        with lmdb.open(str(tmp_path)) as environment, environment.begin(write=True) as transaction:
            for key, value in lines("lmdb.txt"):
                transaction.put(key, value)
    return f"lmdb://{tmp_path}"


@pytest.fixture
def clock():
    return ManualClock(START + 10)


@pytest.fixture
def rt(url, clock, caplog):
    with quiesce.open(url, clock=clock) as rt:
        yield rt
    assert [each for each in caplog.get_records("call") if "damaged" in each.getMessage()] == []


@pytest.fixture
def backend(url):
    with closing((LmdbBackend if url.startswith("lmdb") else RedisBackend)(url, "default")) as it:
        yield it


def names(backend, document=None):
    page = backend.scan(document)
    found = set(page.names)
    while page.next is not None:
        page = backend.scan(document, page.next)
        found.update(page.names)
    return found


def test_values_and_links(rt):
    assert repr(sorted(rt.cell("values").get().items())) == repr(sorted(VALUES.items()))
    documents = [rt.cell(name).get() for name in ("scalar", "list", "empty", LONG)]
    assert documents == [7, [1, 2], {}, 1]
    rt.cell("orders")["b"]["qty"].set(4)
    assert rt.cell("links")["qty"].get() == 4


@natively
def test_it_has_every_kind_of_document(backend):
    reserved = {name for name in names(backend) if name.startswith("$")}
    assert {name.partition("/")[0] for name in reserved} == {
        "$results", "$observations", "$partitions", "$events", "$pending", "$finished", "$bucket",
        "$spans", "$space",
    }  # fmt: skip
    assert LONG in names(backend)
    assert names(backend, "values") == {"", *["/" + key for key in VALUES]}


@natively
def test_other_spaces_the_log_and_leases(url, backend, rt):
    with quiesce.open(url, space=OTHER_SPACE) as other:
        assert other.cell("scalar").get() == "of another space"
    assert backend.holders(["kept", "never taken"]) == ["its holder", None]

    before = backend.load([Query("scalar")])
    assert 0 < before.documents[0].version < before.cursor.sequence
    for number in range(3):
        rt.cell("scalar").set(number)
    records = backend.changes(before.cursor)
    assert [each.cursor.sequence - before.cursor.sequence for each in records] == [1, 2, 3]


@natively
def test_the_log_can_be_followed_from_an_earlier_commit(url, backend):
    if url.startswith("lmdb"):
        log = [row for row in lines("lmdb.txt") if row[0].startswith(b"default\xfel")]
        sequence, token = int.from_bytes(log[0][0][-8:]), msgspec.msgpack.decode(log[0][1])[1]
    else:
        log = [row for row in lines("redis.txt") if row[1] == b"{quiesce:default}:log"]
        sequence, token = int(log[0][2].removesuffix(b"-0")), log[0][6]
    records = backend.changes(Cursor(sequence, token))
    assert len(records) == len(log) - 1 > 0
    for document, key, data in records[-1].writes:
        entries = backend.load([Query(document)]).documents[0].entries
        assert entries.get(key, (0, None))[1] == data


@natively
def test_results_are_read_without_their_code(rt):
    stored = ["totals", "large", "revenue", "summary", "mail/address", "parent"]
    assert [rt.result(name).get() for name in stored] == [
        {"a": 3, "b": 10}, {"b": 10}, 13, [3, ["jam", "tea"]], "ANN@EXAMPLE.ORG", 1,
    ]  # fmt: skip
    assert labels(rt.result("mail/address")) == {"pii"}
    assert rt.cell("links")["revenue"].get() == 13


def test_observations_and_parts_give_way_to_the_code_of_today(rt, caplog):
    """A fingerprint covers the release, so no later one resumes from these."""
    rt.cell("prices")["tea"].set(6)
    assert [node.get() for node in make.computations(rt)] == [
        {"a": 6, "b": 10}, {"a": 6, "b": 10}, 16, [6, ["jam", "tea"]], "ANN@EXAMPLE.ORG", None, 1,
    ]  # fmt: skip
    rt.idle()
    assert rt.result("totals").get() == {"a": 6, "b": 10}
    assert rt.cell("copy").get() == 6
    assert logged(caplog) == []


@natively
def test_observations_are_laid_out_as_the_manual_says(backend):
    rows = backend.load([Query("$observations/main")]).documents[0].entries
    assert rows["/parent"][1][:1] == b"\0"
    data = rows["/summary"][1]
    assert data[:5] == b"\1" + zlib.crc32(data[5:]).to_bytes(4)
    fingerprint, sequence, result, reads, gates = msgspec.msgpack.decode(data[5:])
    assert (len(fingerprint), len(result), gates) == (16, 16, {"throttle": 1})
    assert 0 < sequence < rows["/summary"][0]
    assert [read[:3] for read in reads] == [[None, ["totals", "a"], 0], ["prices", [], 1]]


def test_labels_and_the_requirement_that_comes_with_them(rt):
    users = rt.cell("users")
    users["cy"].set({"email": "cy@example.org"})
    assert labels(users["ann"]["age"]) == set()
    assert labels(users["ann"]["email"]) == labels(users["cy"]["email"]) == {"pii"}
    assert not users["bob"].exists()
    assert labels(users["bob"]["age"]) == {any_of("hr", "legal")}
    assert labels(rt.cell("derived")["to"]) == {"pii"}
    assert rt.host.cell("$space").get() == {"cfc": True}

    greet = rt.handler(lambda to: rt.cell("greeted").set(to), name="greet")
    greet.intent("labelled").result()
    assert (rt.cell("greeted").get(), labels(rt.cell("greeted"))) == ("ann@example.org", {"pii"})


def test_finished_events_keep_their_outcomes_until_they_are_compacted(rt, clock):
    sell = make.streams(rt, str).sell
    assert sell.send(2, id="done").result() == 4
    with pytest.raises(quiesce.EventDropped, match="nothing to sell"):
        sell.intent("dropped").result()
    with pytest.raises(quiesce.EventError, match="ZeroDivisionError"):
        sell.intent("errored").result()
    clock.advance(2 * 86400)
    rt.idle()
    assert [rt.host.events.get("sell", id) for id in ("done", "dropped", "errored")] == [None] * 3


def test_pending_events_are_handled_in_order_and_on_time(rt, clock):
    served = make.streams(rt, lambda order: [order, quiesce.current_event().tries])
    rt.idle()
    assert rt.cell("sold").get() == [2, 5, 3, 1]
    assert served.sell.intent("expiring").status == "dropped"
    assert served.sell.intent("delayed").result() == 1
    assert clock.now() == pytest.approx(START + 100, abs=1)
    assert "the bank is away" in served.charge.intent("postponed").reason
    assert served.charge.intent("postponed").result() == ["a", 1]
    assert clock.now() >= START + 300


def test_a_pipeline_goes_on_from_a_failure_a_dead_job_and_a_torn_append(rt):
    ran = []
    spans = make.pipeline(rt, ran.append)
    assert spans.daily.processed() == [days(1, 2)]
    assert "the disk is away" in repr(spans.pipe.status())
    spans.pipe.work(until_idle=True)
    assert sorted(ran, key=repr) == [days(2, 3), days(3, 4), days(4, 5), days(9, 10)]
    assert spans.daily.dirty() == []


def test_a_definition_that_was_replaced_stays_so(rt):
    assert list(make.pipeline(rt, print, version="1").pipe.work().stood_down) == ["daily"]
