"""The primitives that plugins build on."""

import math
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest
from tests.core.traces import logged, watch

from quiesce import ConfigError, ConflictError, LeaseLostError, UsageError, hookimpl
from quiesce.plugin import ABSENT, Address, Fold, Host, partitioned

TEA = Address("stock", ("tea",))


@pytest.fixture
def host(rt):
    return rt.host


@pytest.fixture
def stock(rt):
    stock = rt.cell("stock")
    stock.set({"tea": 1, "jam": 2})
    return stock


def test_a_cell_leads_to_its_host_which_keeps_state_under_reserved_ids(rt, host, open_runtime):
    assert Host.of(rt.cell("n")) is host and host.runtime is rt
    host.cell("$acme", default=0, type=int).update(lambda count: count + 1)
    assert open_runtime().host.cell("$acme").get() == 1
    with pytest.raises(UsageError, match="A cell is needed"):
        Host.of("n")


# Layers and detached transactions


def test_a_detached_transaction_has_its_own_writes_and_results_until_it_commits(rt, host, stock):
    total = rt.computed(lambda: sum(stock.get().values()))
    seen = watch(total)
    draft = host.detach()
    with draft:
        stock["tea"].set(10)
        assert total.get() == 12
        with host.outside():
            assert total.get() == 3
    assert (total.get(), seen) == (3, [3])
    with draft:
        assert total.get() == 12
    draft.commit(lambda: stock["jam"].set(20))
    assert seen == [3, 30]


def test_a_detached_transaction_holds_up_no_other_thread(rt, host, stock):
    with ThreadPoolExecutor(1) as pool, host.detach() as draft:
        stock["tea"].update(lambda count: count + 1)
        assert pool.submit(stock["tea"].get).result(30) == 1
        pool.submit(stock["jam"].set, 5).result(30)
    draft.commit()
    assert stock.get() == {"tea": 2, "jam": 5}


def test_a_discarded_transaction_leaves_nothing_and_cannot_be_used(host, stock):
    with host.detach() as draft:
        stock["tea"].set(10)
    draft.discard()
    with pytest.raises(UsageError, match="already been committed or discarded"):
        draft.commit()
    assert stock["tea"].get() == 1


@pytest.mark.parametrize("remote", [False, True])
def test_a_detached_transaction_conflicts_with_a_change_to_what_it_read(
    rt, host, stock, open_runtime, remote
):
    with host.detach() as draft:
        stock["jam"].set(stock["tea"].get())
    (open_runtime() if remote else rt).cell("stock")["tea"].set(7)
    with pytest.raises(ConflictError):
        draft.commit()
    assert stock.get() == {"tea": 7, "jam": 2}


def test_on_commit_comes_before_any_node_and_never_after_an_abort(rt, host, stock):
    seen = watch(stock["tea"])
    assert host.transaction is None
    with pytest.raises(ZeroDivisionError), rt.transaction() as transaction:
        transaction.on_commit(lambda: seen.append("aborted"))
        raise ZeroDivisionError
    with rt.transaction() as transaction:
        assert host.transaction is transaction
        stock["tea"].set(5)
        transaction.on_commit(lambda: seen.append("committed"))
    assert seen == [1, "committed", 5]


# Annotations


def test_an_annotation_is_stored_with_its_entry_for_one_plugin(host, stock, open_runtime):
    host.annotate("acme", TEA, "fragile")
    stock["tea"].set(5)
    other = open_runtime().host
    assert [other.annotation(name, TEA) for name in ("acme", "else")] == ["fragile", None]
    assert other.annotated_keys("acme", "stock") == ["tea"]
    host.annotate("acme", TEA, None)
    assert other.annotation("acme", TEA) is None
    assert stock.get() == {"tea": 5, "jam": 2}


def test_a_changed_annotation_wakes_readers_though_the_value_is_equal(host, stock, open_runtime):
    host.annotate("acme", TEA, "first")
    tea, jam = watch(stock["tea"]), watch(stock["jam"])
    host.annotate("acme", TEA, "second")
    host.annotate("acme", TEA, "second")
    open_runtime().host.annotate("acme", TEA, "third")
    stock.get()
    assert (tea, jam) == ([1, 1, 1], [2])


def test_an_aborted_or_invalid_annotation_leaves_nothing(rt, host, stock):
    with pytest.raises(UsageError, match="annotation is text"), rt.transaction():
        host.annotate("acme", TEA, "fragile")
        host.annotate("acme", TEA, {"not": "text"})
    assert host.annotation("acme", TEA) is None


def test_results_and_errors_carry_annotations_and_a_run_shows_its_triggers(rt, host, stock):
    triggers = []

    class Spread:
        @hookimpl
        def quiesce_cfc_probe(self, transaction):
            node = transaction.source_action
            return node is not None and node.kind == "computation"

        @hookimpl
        def quiesce_cfc_prepare(self, transaction):
            triggers.append([str(each.address) for each in transaction.triggers])
            found = sorted({data for data, _, _ in transaction.annotations("acme")})
            transaction.annotate_result("acme", ",".join(found) or None)

    def notes():
        return [data for read in host.probe(ratio) for data, _, _ in read.annotations("acme")]

    host.register(Spread())
    host.annotate("acme", TEA, "fragile")
    ratio = rt.computed(lambda: 1 / stock["tea"].get(), name="ratio")
    assert notes() == ["fragile"]
    stock["tea"].set(0)
    with pytest.raises(ZeroDivisionError):
        ratio.get()
    assert notes() == ["fragile"]
    assert triggers == [[], ['stock["tea"]']]


def test_hops_lists_where_links_lead(rt, host, stock):
    rt.cell("shelf").set(stock)
    assert host.hops(rt.cell("shelf")["tea"]) == [Address("shelf", ("tea",)), TEA]


# Partitioned computations


def test_each_key_has_reads_and_an_error_of_its_own(rt, stock):
    prices, runs = rt.cell("prices", default={"tea": 10, "jam": 20}), []
    prices["tea"].set(10)

    def worth(key, count):
        runs.append(key)
        return prices[key].get() // count

    each = partitioned(stock, each=worth, code=[worth])
    assert each.get() == {"tea": 10, "jam": 10}
    runs.clear()
    prices["jam"].set(40)
    assert (each.get(), runs) == ({"tea": 10, "jam": 20}, ["jam"])
    stock["tea"].set(0)
    with pytest.raises(ZeroDivisionError):
        each["tea"].get()
    assert (each["jam"].get(), runs) == (20, ["jam", "tea"])


def test_a_fold_is_told_which_keys_changed_and_their_old_values(stock):
    told = []

    class Total(Fold):
        total = 0

        def add(self, key, value, row):
            told.append(("add", key, value))
            self.total += value

        def remove(self, key, value):
            told.append(("remove", key, value))
            self.total -= value

        def result(self):
            return self.total

    seen = watch(partitioned(stock, fold=Total, keyed=False, code=["total"], name="total"))
    told.clear()
    stock["tea"].set(5)
    stock["jam"].delete()
    assert told == [("remove", "tea", 1), ("add", "tea", 5), ("remove", "jam", 2)]
    assert seen == [3, 7, 5]


# Leases


def test_a_lease_has_one_holder_until_it_is_released_or_its_runtime_closes(host, open_runtime):
    other = open_runtime()
    mine, theirs = host.lease("job", 60), other.host.lease("job", 60)
    assert (mine.acquire(), theirs.acquire()) == (True, False)
    assert other.host.held(["job", "free"]) == [True, False]
    mine.release()
    assert (mine.held, theirs.acquire(), mine.acquire()) == (False, True, False)
    other.close()
    assert mine.acquire()


def test_a_commit_can_require_a_lease(rt, host, stock):
    lease = host.lease("job", 60)
    assert lease.acquire()
    with rt.transaction() as transaction:
        transaction.require(lease)
        stock["tea"].set(5)
    with host.detach() as draft:
        host.transaction.require(lease)
        stock["tea"].set(6)
    lease.release()
    with pytest.raises(LeaseLostError):
        draft.commit()
    assert stock["tea"].get() == 5


def test_a_lease_is_renewed_while_a_run_holds_the_runtime(rt, host, monkeypatch):
    renewals, acquire = SimpleQueue(), host.backend.acquire

    def noted(*arguments):
        renewals.put(arguments[0])
        return acquire(arguments[0], arguments[1], 60)

    assert host.lease("job", 3).acquire()
    monkeypatch.setattr(host.backend, "acquire", noted)
    assert rt.computed(lambda: renewals.get(timeout=30)).get() == "job"


@pytest.mark.parametrize("seconds", [0, -1, math.inf, math.nan, True])
def test_a_lease_needs_a_positive_term(host, seconds):
    with pytest.raises(ConfigError, match="positive number of seconds"):
        host.lease("job", seconds)


# Raw subscriptions, deferred work and services


def test_a_listener_needs_no_node_and_hears_of_one_document(rt, host, stock, open_runtime):
    heard = []
    subscription = host.subscribe("stock", lambda changes: heard.append([c[:4] for c in changes]))
    rt.cell("else").set(1)
    open_runtime().cell("stock")["tea"].set(5)
    stock.get()
    stock["jam"].delete()
    subscription.cancel()
    stock["tea"].set(6)
    assert heard == [[("stock", "tea", 1, 5)], [("stock", "jam", 2, ABSENT)]]
    assert (rt.graph(), rt.stats()["runs"]) == ([], 0)


def test_deferred_work_comes_after_every_listener_and_before_any_node(rt, host, stock):
    order = []
    host.subscribe("stock", lambda _: host.defer(lambda: order.append("deferred")))
    host.subscribe("stock", lambda _: order.append("listener"))
    stock["tea"].sink(order.append)
    stock["tea"].set(5)
    assert order == [1, "listener", "deferred", 5]


def test_a_listener_or_deferred_work_that_raises_is_logged(host, stock, caplog):
    host.subscribe("stock", lambda _: 1 / 0)
    host.subscribe("stock", lambda _: host.defer(lambda: 1 / 0))
    seen = watch(stock["tea"])
    stock["tea"].set(5)
    assert seen == [1, 5]
    assert logged(caplog) == ["A subscriber to 'stock' raised.", "Deferred work raised."]


def test_call_at_uses_the_runtime_s_clock_and_a_wait_jumps_to_it(host, clock):
    times = []
    for due in (9, 3):
        host.call_at(due, lambda: times.append(clock.now()))
    host.call_at(5, lambda: times.append("cancelled")).cancel()
    assert host.wait(lambda: len(times) == 2)
    assert times == [3, 9]
    assert not host.wait(lambda: False, 0)


def test_idle_serves_a_service_until_it_is_not_busy(rt, host):
    class Chores:
        def __init__(self):
            self.left, self.calls = 2, []

        def serve(self):
            self.calls.append("serve")
            self.left -= 1
            return 0 if self.left else math.inf

        def busy(self):
            return self.left > 0

        def rest(self):
            self.calls.append("rest")

        def close(self):
            self.calls.append("close")

    chores = Chores()
    host.add_service(chores)
    rt.idle()
    rt.close()
    assert chores.calls == ["serve", "serve", "rest", "close"]


# Plugins that a space requires


def test_a_required_plugin_starts_everywhere_and_runtimes_without_it_refuse(open_runtime):
    started = []

    class Acme:
        @hookimpl
        def quiesce_opened(self, runtime):
            runtime.host.when_required("acme", lambda: started.append(runtime))

    first, second = open_runtime(plugins=[Acme()]), open_runtime(plugins=[Acme()])
    without = open_runtime()
    assert started == []
    first.host.require("acme")
    second.cell("n").exists()
    assert started == [first, second]
    for call in (open_runtime, without.cell("n").exists, lambda: without.cell("n").set(1)):
        with pytest.raises(ConfigError, match="requires the plugin 'acme', which is not installed"):
            call()
    assert not open_runtime(space="elsewhere").cell("n").exists()
