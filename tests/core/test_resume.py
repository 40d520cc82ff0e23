"""What runs, and what is loaded, after a restart. test_fingerprints.py has every kind of edit."""

import json
import logging
import os
import random
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import date
from importlib.metadata import entry_points
from logging.handlers import BufferingHandler
from types import SimpleNamespace

import pytest
from tests.core.traces import logged, node, watch

import quiesce
from quiesce.backend import Commit, Query

# A logger is the one witness of runs whose state is no part of a fingerprint.
ran = logging.getLogger("runs").warning
OBSERVATIONS, RESULTS = "$observations/main", "$results"
PRICES = {"tea": 3, "jam": 5, "oil": 7}


@pytest.fixture
def runs():
    """Gives the names of the nodes that ran since it was last called, in order."""
    handler = BufferingHandler(sys.maxsize)

    def take():
        names = [record.msg for record in handler.buffer]
        handler.flush()
        return names

    logging.getLogger("runs").addHandler(handler)
    yield take
    logging.getLogger("runs").removeHandler(handler)


@pytest.fixture
def backend(store):
    (found,) = entry_points(group="quiesce.backends", name=store.partition(":")[0])
    with closing(found.load()(store, "default")) as backend:
        yield backend


def entries(backend, document):
    loaded = backend.load([Query(document)]).documents[0].entries
    return {key[1:]: data for key, (_, data) in loaded.items() if key}


def put(backend, document, key, data):
    backend.commit(Commit(os.urandom(16), backend.load([]).cursor, [(document, "/" + key, data)]))


def commits(backend):
    return backend.load([]).cursor.sequence


def declare(rt, rate=2):
    """
    prices.tea -> tea --+
                        +-> total -> dear
    prices.jam -> jam --+
    """
    prices = rt.cell("prices")

    @rt.computed
    def tea():
        ran("tea")
        return prices["tea"].get() * rate

    @rt.computed
    def jam():
        ran("jam")
        return abs(prices["jam"].get())

    @rt.computed
    def total():
        ran("total")
        return tea.get() + jam.get()

    @rt.computed
    def dear():
        ran("dear")
        return total.get() > 10

    return SimpleNamespace(rt=rt, prices=prices, tea=tea, jam=jam, total=total, dear=dear)


@pytest.fixture
def stored(open_runtime, runs):
    """A store in which all of `declare` has run."""
    with open_runtime() as rt:
        rt.cell("prices").set(PRICES)
        assert declare(rt).dear.get() is True
    assert runs() == ["dear", "total", "tea", "jam"]


def cost(rt):
    return rt.stats()["runs"], rt.stats()["data_reads"]


# A clean start


def test_a_clean_piece_runs_nothing_and_a_get_loads_only_its_result(stored, open_runtime):
    shop = declare(open_runtime())
    shop.rt.idle()
    assert cost(shop.rt) == (0, 0)
    assert shop.dear.get() is True
    assert cost(shop.rt) == (0, 1)
    assert shop.total.get() == 11
    assert cost(shop.rt) == (0, 2)
    assert {each["resume"] for each in shop.rt.graph()} == {"resumed"}


def test_a_clean_start_writes_nothing(stored, open_runtime, backend):
    before = commits(backend)
    with open_runtime() as rt:
        declare(rt).dear.get()
    assert commits(backend) == before


def test_a_live_computation_resumes_with_not_even_its_result_loaded(open_runtime):
    def start(rt):
        total = declare(rt).total
        rt.computed(lambda: -total.get(), name="owed", publish=True)
        rt.idle()
        return cost(rt)

    with open_runtime() as rt:
        rt.cell("prices").set(PRICES)
        assert start(rt)[0] == 4
    with open_runtime() as rt:
        assert start(rt) == (0, 0)
        rt.cell("prices")["jam"].set(6)
    assert open_runtime().result("owed").get() == -12


def test_each_piece_takes_one_query_whatever_its_size(open_runtime, backend, monkeypatch):
    def start(rt):
        rows = rt.cell("rows")
        parts = [
            rt.piece(piece).computed(rows[str(n)].get, name=str(n))
            for piece in ("a", "b")
            for n in range(100)
        ]
        return rt.piece("a").computed(lambda: sum(each.get() for each in parts), name="sum").get()

    with open_runtime() as rt:
        rt.cell("rows").set({str(n): n for n in range(100)})
        start(rt)
    rt, asked, load = open_runtime(), [], type(backend).load

    def noting(self, queries):
        asked.extend(query.document for query in queries)
        return load(self, queries)

    monkeypatch.setattr(type(backend), "load", noting)
    assert start(rt) == 9900
    assert asked == ["$observations/a", "rows", "$observations/b", "rows", RESULTS]
    assert cost(rt) == (0, 1)


def test_a_resumed_graph_is_live(stored, open_runtime, runs):
    shop = declare(open_runtime())
    seen = watch(shop.total)
    shop.prices["oil"].set(0)
    assert runs() == []
    shop.prices["jam"].set(6)
    assert runs() == ["jam", "total"]
    open_runtime().cell("prices")["tea"].set(4)
    shop.rt.idle()
    assert runs() == ["tea", "total"]
    assert seen == [11, 12, 14]


def test_a_stopped_piece_resumes_in_the_same_process(rt, runs):
    rt.cell("prices").set(PRICES)
    declare(rt.piece("shop")).dear.get()
    rt.piece("shop").stop()
    runs()
    assert declare(rt.piece("shop")).total.get() == 11
    assert runs() == []


@dataclass
class Sale:
    day: date


def test_a_resumed_result_has_its_type_and_its_links(open_runtime):
    for expected in (2, 0):
        with open_runtime() as rt:
            tea = rt.cell("prices")["tea"]
            tea.set(expected)

            @rt.computed
            def sale() -> Sale:
                return Sale(date(2020, 2, 29))

            assert sale.get() == Sale(date(2020, 2, 29))
            assert rt.computed(lambda tea=tea: tea, name="link").get() == expected
            assert rt.stats()["runs"] == expected


def test_a_long_chain_resumes_without_recursion(open_runtime):
    for expected in (True, False):
        with open_runtime() as rt:
            last = rt.cell("start", default=0)
            for n in range(3000):
                last = rt.computed(lambda last=last: last.get() + 1, name=str(n))
            assert last.get() == 3000
            assert bool(rt.stats()["runs"]) is expected


# Changes while it is down


@pytest.mark.parametrize(
    ("writes", "expected", "total"),
    [
        ([("oil", 8)], [], 11),
        ([("new", 1)], [], 11),
        ([("tea", 42), ("tea", 3)], [], 11),
        ([("jam", -5)], ["jam"], 11),
        ([("jam", 6)], ["jam", "total", "dear"], 12),
        ([("tea", 3.0)], ["tea", "total", "dear"], 11.0),
    ],
    ids=["unread", "added", "there and back", "cut off", "through", "another type"],
)
def test_a_change_reruns_what_it_changed_once_demanded(
    stored, open_runtime, runs, writes, expected, total
):
    with open_runtime() as rt:
        for key, value in writes:
            rt.cell("prices")[key].set(value)
    with open_runtime() as rt:
        shop = declare(rt)
        rt.idle()
        assert runs() == []
        assert (shop.dear.get(), shop.total.get()) == (True, total)
        assert runs() == expected
    shop = declare(open_runtime())
    shop.dear.get()
    assert cost(shop.rt) == (0, 1)


READS = {
    "field": lambda orders: orders["a"]["qty"].get(None),
    "absent": lambda orders: orders["z"].get(None),
    "exists": lambda orders: orders["a"].exists(),
    "keys": lambda orders: orders.exists() and orders.keys(),
    "whole": lambda orders: orders.get(None),
}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda orders: orders["a"]["qty"].set(2), ["field", "whole"]),
        (lambda orders: orders["a"]["note"].set("rush"), ["whole"]),
        (lambda orders: orders["z"].set(1), ["absent", "keys", "whole"]),
        (lambda orders: orders["b"].delete(), ["keys", "whole"]),
        (lambda orders: orders["a"].delete(), ["field", "exists", "keys", "whole"]),
        (lambda orders: orders.delete(), ["field", "exists", "keys", "whole"]),
        (lambda orders: (orders["z"].set(1), orders["z"].delete()), []),
        (lambda orders: (orders.delete(), orders.set({"b": 2, "a": {"qty": 1}})), []),
    ],
    ids=["field", "sibling", "added", "other deleted", "deleted", "all gone", "undone", "remade"],
)
def test_each_kind_of_read_notices_what_it_would_have_live(open_runtime, runs, change, expected):
    def start(rt):
        orders = rt.cell("orders")
        for name, read in READS.items():
            each = rt.computed(lambda name=name, read=read: ran(name) or read(orders), name=name)
            assert each.get() == read(orders)

    with open_runtime() as rt:
        rt.cell("orders").set({"a": {"qty": 1}, "b": 2})
        start(rt)
    runs()
    change(open_runtime().cell("orders"))
    start(open_runtime())
    assert runs() == expected


def test_a_link_that_was_pointed_elsewhere_is_a_change(open_runtime):
    for key, expected in [("tea", 1), ("tea", 0), ("jam", 1)]:
        with open_runtime() as rt:
            rt.cell("prices").set(PRICES)
            rt.cell("offer").set(rt.cell("prices")[key])
            assert rt.computed(rt.cell("offer").get, name="offered").get() == PRICES[key]
            assert rt.stats()["runs"] == expected


def test_a_reader_of_part_of_a_result_ignores_the_rest(open_runtime, runs):
    def start(rt):
        copy = rt.computed(lambda: ran("copy") or rt.cell("prices").get(), name="copy")
        return rt.computed(lambda: ran("tea") or copy["tea"].get(), name="tea").get()

    for prices, expected in [({}, ["tea", "copy"]), ({}, []), ({"jam": 6}, ["copy"])]:
        with open_runtime() as rt:
            rt.cell("prices").set(PRICES | prices)
            assert start(rt) == 3
        assert runs() == expected


def test_a_branch_that_was_switched_off_meanwhile_does_not_run(open_runtime, runs):
    def start(rt, count):
        cell = rt.cell("count")
        cell.set(count)
        share = rt.computed(lambda: ran("share") or 12 // cell.get(), name="share")
        return rt.computed(lambda: ran("guard") or (cell.get() and share.get()), name="guard").get()

    for count, result, expected in [(4, 3, ["guard", "share"]), (0, 0, ["guard"])]:
        with open_runtime() as rt:
            assert start(rt, count) == result
        assert runs() == expected


def test_a_node_that_was_stale_at_close_is_stale_at_the_next_start(open_runtime, runs):
    with open_runtime() as rt:
        rt.cell("prices").set(PRICES)
        shop = declare(rt)
        shop.total.get()
        shop.prices["jam"].set(6)
    runs()
    assert declare(open_runtime()).total.get() == 12
    assert runs() == ["jam", "total"]


def test_a_decision_on_a_resumed_result_conflicts_with_a_change_beneath(stored, open_runtime):
    shop = declare(open_runtime())
    with pytest.raises(quiesce.ConflictError), shop.rt.transaction():
        shop.rt.cell("bill").set(shop.total.get())
        open_runtime().cell("prices")["jam"].set(6)
    assert not shop.rt.cell("bill").exists()


# Other code


def test_an_edit_reruns_that_node_and_the_readers_of_what_it_changed(stored, open_runtime, runs):
    assert declare(open_runtime(), rate=3).dear.get() is True
    assert runs() == ["tea", "total", "dear"]


def test_an_edit_that_gives_the_same_value_reruns_no_reader(open_runtime, runs):
    for rate in (2, 3):
        runs()
        with open_runtime() as rt:
            rt.cell("prices").set({"tea": 0, "jam": 5})
            assert declare(rt, rate).dear.get() is False
    assert runs() == ["tea"]


def test_a_link_to_a_computation_leads_to_this_process_s_code_if_it_has_that(open_runtime, runs):
    def reader(rt):
        return rt.computed(lambda: ran("reader") or rt.cell("link").get(), name="reader").get()

    with open_runtime() as rt:
        rt.cell("link").set(rt.computed(lambda: 1, name="x"))
        assert reader(rt) == 1
    with open_runtime() as rt:
        assert reader(rt) == 1
    with open_runtime() as rt:
        rt.computed(lambda: 2, name="x")
        assert reader(rt) == 2
    assert runs() == ["reader"] * 3


def test_a_result_that_other_code_replaced_after_the_check_is_not_loaded(
    stored, open_runtime, runs, caplog
):
    old = declare(open_runtime())
    assert old.dear.get() is True
    with open_runtime() as rt:
        assert declare(rt, rate=100).total.get() == 305
    runs()
    assert (old.total.get(), old.tea.get()) == (11, 6)
    assert runs() == ["total", "tea"]
    assert logged(caplog) == []


def test_a_process_that_is_behind_does_not_replace_a_newer_result(open_runtime):
    slow = declare(open_runtime())
    slow.prices.set(PRICES)
    assert slow.total.get() == 11
    with open_runtime() as rt:
        rt.cell("prices")["jam"].set(6)
        assert declare(rt).total.get() == 12
    slow.rt.close()
    shop = declare(open_runtime())
    assert shop.total.get() == 12
    assert cost(shop.rt) == (0, 1)


def test_the_fingerprint_is_taken_at_first_demand(open_runtime):
    for given, expected in [(1, 1), (1, 0), (2, 1)]:
        with open_runtime() as rt:
            rate = None
            early = rt.computed(lambda: rate, name="early")  # noqa: B023
            assert node(rt, "early")["resume"] == "not known until it is first demanded"
            rate = given
            assert (early.get(), rt.stats()["runs"]) == (given, expected)


def test_what_cannot_be_fingerprinted_resumes_only_with_a_version(open_runtime):
    lock = threading.Lock()
    for version, expected in [(None, 1), (None, 1), (1, 1), (1, 0), (2, 1), (None, 1)]:
        with open_runtime() as rt:
            rt.computed(lambda: lock.locked(), name="locked", version=version).get()
            assert rt.stats()["runs"] == expected
    assert "(through 'lock')" in node(rt, "locked")["resume"]


# What does not resume


def test_an_effect_runs_at_every_start(stored, open_runtime, runs):
    for _ in range(2):
        with open_runtime() as rt:
            total = declare(rt).total
            rt.effect(lambda total=total: ran(f"saw {total.get()}"), name="report")
        assert runs() == ["saw 11"]


def test_a_parent_runs_afresh_so_that_its_children_exist(open_runtime, runs):
    def start(rt):
        @rt.computed
        def parent():
            ran("parent")
            return rt.computed(lambda: ran("child") or 1, name="child").get()

        return parent.get()

    for expected in (["parent", "child"], ["parent"]):
        with open_runtime() as rt:
            assert start(rt) == 1
        assert runs() == expected
    assert node(rt, "parent")["resume"] == "no: it declares children"


def test_an_anonymous_computation_and_its_reader_are_not_stored(rt, backend):
    anonymous = rt.computed(lambda: 1)
    assert rt.computed(lambda: anonymous.get(), name="reader").get() == 1
    rt.idle()
    assert commits(backend) == 0
    assert node(rt, "reader")["resume"] == "no: it reads an anonymous computation"


def test_an_error_is_not_stored_and_nor_does_it_bring_back_the_result_before(open_runtime, runs):
    def start(rt):
        count = rt.cell("count", default=4)
        return rt.computed(lambda: ran("share") or 12 // count.get(), name="share")

    with open_runtime() as rt:
        share = start(rt)
        assert share.get() == 3
        rt.idle()
        rt.cell("count").set(0)
        with pytest.raises(ZeroDivisionError):
            share.get()
    runs()
    with pytest.raises(ZeroDivisionError):
        start(open_runtime()).get()
    assert runs() == ["share"]


def test_a_result_from_an_aborted_transaction_is_not_stored(stored, open_runtime):
    with open_runtime() as rt, suppress(InterruptedError), rt.transaction():
        rt.cell("prices")["jam"].set(100)
        assert declare(rt).total.get() == 106
        raise InterruptedError
    assert open_runtime().result("total").get() == 11
    assert declare(open_runtime()).total.get() == 11


def test_nor_is_one_from_the_middle_of_a_transaction_that_commits(stored, open_runtime):
    with open_runtime() as rt, rt.transaction():
        rt.cell("prices")["jam"].set(100)
        assert declare(rt).total.get() == 106
        rt.cell("prices")["jam"].set(6)
    assert open_runtime().result("total").get() == 11
    assert declare(open_runtime()).total.get() == 12


def test_a_reader_of_what_a_gate_holds_stale_is_not_stored(open_runtime):
    def start(rt):
        slow = rt.computed(rt.cell("a", default=1).get, name="slow", debounce=5)
        return rt.computed(lambda: [slow.get(), rt.cell("a", default=1).get()], name="both")

    with open_runtime() as rt:
        seen = watch(start(rt))
        rt.cell("a").set(2)
        assert seen == [[1, 1], [1, 2]]
    rt = open_runtime()
    assert not rt.result("both").exists()
    assert start(rt).get() == [2, 2]


# What else is kept


def test_a_gate_that_was_set_later_is_kept(open_runtime, clock):
    def start(rt):
        return rt.computed(rt.cell("a", default=1).get, name="slow")

    with open_runtime() as rt:
        slow = start(rt)
        slow.get()
        slow.set_gate("debounce", 5)
    rt = open_runtime()
    seen = watch(start(rt))
    rt.cell("a").set(2)
    clock.advance(4)
    assert seen == [1]
    clock.advance(1)
    assert seen == [1, 2]


def test_side_writes_are_not_made_again_unless_other_code_has_replaced_them(open_runtime):
    def start(rt, rate):
        copy = rt.cell("copy")
        rt.computed(lambda: copy.set(rate), name="writer", writes=[copy])
        return copy.get()

    for rate, expected in [(1, 1), (1, 0), (2, 1), (1, 1)]:
        with open_runtime() as rt:
            assert (start(rt, rate), rt.stats()["runs"]) == (rate, expected)
    assert start(open_runtime(), 2) == 2  # and its observation is not yet written
    assert start(open_runtime(), 1) == 1


def test_an_observation_is_small_and_holds_no_value(rt, backend):
    rows = rt.cell("orders")
    rows.set({f"order-{n:06}": {"note": "secret " * 1000} for n in range(4)})
    rt.computed(lambda: [rows[f"order-{n:06}"]["note"].get() for n in range(4)], name="all").get()
    rt.idle()
    observation = entries(backend, OBSERVATIONS)["all"]
    assert len(observation) < 300
    assert b"secret" not in observation


def test_no_history_is_kept(rt, backend):
    shop = declare(rt)
    shop.prices.set(PRICES)
    watch(shop.dear)
    sizes = set()
    for price in range(20, 40):
        shop.prices["jam"].set(price)
        rt.idle()
        kept = [entries(backend, name) for name in backend.scan(None).names]
        sizes.add(sum(len(data) for document in kept for data in document.values()))
    assert len(sizes) == 1


# Writing behind


@pytest.mark.parametrize("end", ["idle", "close"])
def test_results_are_written_later_and_together(rt, backend, end):
    shop = declare(rt)
    shop.prices.set(PRICES)
    shop.dear.get()
    assert commits(backend) == 1
    getattr(rt, end)()
    assert commits(backend) == 2
    names = {"tea", "jam", "total", "dear"}
    assert entries(backend, RESULTS).keys() == entries(backend, OBSERVATIONS).keys() == names


def test_a_driver_writes_results_when_it_has_nothing_to_do(open_runtime):
    written = threading.Event()
    reader = open_runtime(clock=None).start()
    reader.result("total", None).sink(lambda total: total == 11 and written.set())
    shop = declare(open_runtime(clock=None).start())
    shop.prices.set(PRICES)
    shop.total.get()
    assert written.wait(60)


def test_a_stored_result_lags_and_is_read_only(stored, open_runtime):
    shop, reader = declare(open_runtime()), open_runtime()
    seen = watch(reader.result("total"))
    shop.prices["jam"].set(6)
    shop.rt.idle()
    assert reader.result("total").get() == 11
    shop.total.get()
    shop.rt.idle()
    reader.idle()
    assert seen == [11, 12]
    with pytest.raises(quiesce.ReadOnlyError):
        reader.result("total").set(0)
    with pytest.raises(quiesce.MissingError):
        reader.result("never ran").get()


def test_a_published_result_is_current_with_no_reader_and_no_wait(open_runtime):
    rt, reader = open_runtime(), open_runtime()
    count = rt.cell("count", default=1)
    rt.piece("shop").computed(lambda: 2 * count.get(), name="double", publish=True)
    assert reader.result("shop/double").get() == 2
    count.set(5)
    assert reader.result("shop/double").get() == 10


def test_a_process_with_the_code_ignores_what_others_store(stored, open_runtime, runs):
    shop = declare(open_runtime())
    seen = watch(shop.total)
    with open_runtime() as rt:
        declare(rt, rate=100).total.get()
    runs()
    shop.rt.idle()
    assert (seen, shop.total.get(), runs()) == ([11], 11, [])


# Damage

DAMAGE = {
    "emptied": lambda data: b"",
    "cut off": lambda data: data[:-1],
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "noise": lambda data: b"\xc1" * 40,
    "later format": lambda data: b"\x02" + data[1:],
}


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize(("document", "what"), [(OBSERVATIONS, "observation"), (RESULTS, "result")])
def test_a_damaged_observation_or_result_is_named_and_costs_one_rerun(
    stored, open_runtime, backend, runs, caplog, document, what, how
):
    put(backend, document, "total", DAMAGE[how](entries(backend, document)["total"]))
    for expected in (["total"], []):
        with open_runtime() as rt:
            shop = declare(rt)
            assert (shop.dear.get(), shop.total.get()) == (True, 11)
        assert runs() == expected
    (warning,) = logged(caplog)
    assert f"{what} of 'total' is damaged" in warning


@pytest.mark.parametrize("document", [OBSERVATIONS, RESULTS])
def test_a_missing_observation_or_result_costs_one_rerun(
    stored, open_runtime, backend, runs, document
):
    put(backend, document, "total", None)
    for expected in (["total"], []):
        with open_runtime() as rt:
            assert declare(rt).total.get() == 11
        assert runs() == expected


def test_no_damaged_byte_of_an_observation_hides_a_change(stored, open_runtime, backend):
    observation = entries(backend, OBSERVATIONS)["jam"]
    open_runtime().cell("prices")["jam"].set(6)
    for at, byte in enumerate(observation):
        damaged = observation[:at] + bytes([byte ^ 0x40]) + observation[at + 1 :]
        put(backend, OBSERVATIONS, "jam", damaged)
        put(backend, RESULTS, "jam", b"\x05")
        with open_runtime() as rt:
            assert declare(rt).jam.get() == 6


def test_a_damaged_result_is_named_to_a_process_without_the_code(stored, open_runtime, backend):
    put(backend, RESULTS, "total", b"\xc1")
    rt = open_runtime()
    with pytest.raises(quiesce.StoreError, match=r"total.* is damaged"):
        rt.result("total").get()
    assert rt.result("tea").get() == 6


def test_a_damaged_entry_is_named_to_its_readers_until_it_is_set(stored, open_runtime, backend):
    put(backend, "prices", "jam", b"\xc1")
    with open_runtime() as rt:
        shop = declare(rt)
        with pytest.raises(quiesce.StoreError, match=r'prices\["jam"\] is damaged'):
            shop.dear.get()
        assert shop.tea.get() == 6
    shop = declare(open_runtime())
    with pytest.raises(quiesce.StoreError):
        shop.total.get()
    shop.prices["jam"].set(6)
    assert shop.total.get() == 12


# Real processes

APPLICATION = """
import functools, json, logging, sys
import quiesce

logging.basicConfig(format="%(message)s", stream=sys.stdout)
ran = logging.getLogger("runs").warning
RATE = 2  # a comment

def rounded(price):
    return price + 10

class Shelf:
    def markup(self):
        return 100

@functools.cache
def postage():
    return 1000

def restart():
    global rt, prices, tea, jam, extras, total
    if "rt" in globals():
        rt.close()
    rt = quiesce.open(sys.argv[1])
    prices = rt.cell("prices", default={"tea": 3, "jam": 5})

    @rt.computed
    def tea():
        ran("tea")
        return prices["tea"].get() * RATE

    @rt.computed
    def jam():
        ran("jam")
        return rounded(prices["jam"].get())

    @rt.computed
    def extras():
        ran("extras")
        return Shelf().markup() + postage()

    @rt.computed
    def total():
        ran("total")
        return tea.get() + jam.get() + extras.get()

restart()
print(json.dumps("ready"), flush=True)
for line in sys.stdin:
    print(json.dumps([eval(line)]), flush=True)
"""
EVERYTHING = ["total", "tea", "jam", "extras"]


class Application:
    """A process that evaluates what it is sent. It exits without `close`."""

    def __init__(self, path, store):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [sys.executable, path, store], stdin=pipe, stdout=pipe, text=True
        )
        assert json.loads(self.process.stdout.readline()) == "ready"

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def ask(self, expression):
        """Its value, and the nodes that ran for it."""
        self.send(expression)
        names = []
        while not (line := self.process.stdout.readline()).startswith("["):
            assert line, "the application has died"
            names.append(line.strip())
        return json.loads(line)[0], names

    def exit(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def launch(process_store, tmp_path):
    """Starts the application, with some replacements in its source."""
    with ExitStack() as applications:

        def launch(*edits):
            source = APPLICATION
            for old, new in edits:
                assert source.count(old) == 1
                source = source.replace(old, new)
            path = tmp_path / "application.py"
            path.write_text(source)
            application = Application(path, process_store)
            applications.callback(application.kill)
            return application

        yield launch


def test_a_process_resumes_from_one_that_merely_exited(launch, rt):
    rt.cell("prices").set(PRICES)
    first = launch()
    assert first.ask("total.get()") == (1121, EVERYTHING)
    first.exit()

    second = launch()
    assert second.ask("total.get()") == (1121, [])
    assert second.ask("rt.stats()['runs'], rt.stats()['data_reads']") == ([0, 1], [])
    second.exit()

    rt.cell("prices")["jam"].set(6)
    assert launch().ask("total.get()") == (1122, ["jam", "total"])


def test_edits_to_a_program_rerun_what_they_touch(launch):
    edits = []
    for edit, total, expected in [
        (("import quiesce", "import quiesce"), 1121, EVERYTHING),
        (("# a comment", "# another,\n\n# which moves every function"), 1121, []),
        (("RATE = 2", "RATE = 3"), 1124, ["tea", "total"]),
        (("price + 10", "price + 20"), 1134, ["jam", "total"]),
        (("return 100\n", "return 200\n"), 1234, ["extras", "total"]),
        (("return 1000", "return 2000"), 2234, ["extras", "total"]),
    ]:
        edits.append(edit)
        application = launch(*edits)
        assert application.ask("total.get()") == (total, expected)
        application.exit()


def test_another_release_of_quiesce_reruns_everything(launch):
    other = "from importlib import metadata\nmetadata.version = lambda _: '99'\nimport quiesce"
    for edits in ([], [("import quiesce", other)]):
        application = launch(*edits)
        assert application.ask("total.get()") == (1121, EVERYTHING)
        application.exit()


def test_two_versions_that_share_a_store_each_get_their_own_results(launch, rt):
    versions = {2: launch(), 7: launch(("RATE = 2", "RATE = 7"))}
    choose, prices, clean = random.Random(0).choice, dict(PRICES), 0
    rt.cell("prices").set(prices)
    for _ in range(400):
        rate, step = choose([2, 7]), choose(["set", "idle", "restart", "tea", "total"])
        application = versions[rate]
        if step == "set":
            prices[choose(["tea", "jam"])] = choose([0, 1])
            rt.cell("prices").set(prices)
        elif step == "idle":
            application.ask("rt.idle()")
        else:
            if step == "restart":
                application.ask("restart()")
            value, names = application.ask("tea.get()" if step == "tea" else "total.get()")
            assert value == prices["tea"] * rate + (0 if step == "tea" else prices["jam"] + 1110)
            clean += step == "restart" and not names
    assert clean


def test_kill_9_at_any_moment_costs_only_reruns(launch, rt):
    # Each round commits a change, and then results.
    work = "[(prices['jam'].update(lambda n: n + 1), total.get(), rt.idle()) for _ in iter(int, 1)]"
    rt.cell("prices").set(PRICES)
    for lines in (0, 1, 2, 7, 30, 101):
        application = launch()
        total, names = application.ask("total.get()")
        assert total == 1116 + rt.cell("prices")["jam"].get()
        assert names == EVERYTHING if not lines else names in ([], ["jam", "total"])
        application.ask("rt.idle()")
        application.send(work)
        for _ in range(lines + 1):
            assert application.process.stdout.readline()
        application.kill()
    assert launch().ask("total.get()")[0] == 1116 + rt.cell("prices")["jam"].get()


def test_results_that_were_never_written_are_computed_again(launch):
    first = launch()
    first.ask("tea.get(), rt.idle(), total.get()")
    first.kill()
    assert launch().ask("total.get()") == (1121, ["total", "jam", "extras"])
