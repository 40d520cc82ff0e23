"""Transactions: isolation, conflicts, and who is not woken by a write."""

import contextlib
import time

import pytest
from tests.core.traces import Trace, watch

from quiesce import ConflictError


class Abort(Exception):
    pass


@contextlib.contextmanager
def aborted(rt):
    with pytest.raises(Abort), rt.transaction():
        yield
        raise Abort


def test_a_transaction_is_one_commit_and_one_change(rt):
    a, b = rt.cell("a", default=0), rt.cell("b", default=0)
    seen = []
    rt.effect(lambda: seen.append((a.get(), b.get())))

    def move():
        a.set(-1)
        b.set(1)
        assert seen == [(0, 0)]
        return "moved"

    assert rt.transact(move) == "moved"
    assert seen == [(0, 0), (-1, 1)]
    assert rt.stats()["store_commits"] == 1


def test_computations_reflect_its_own_writes_and_other_runtimes_do_not(rt, open_runtime):
    trace, n = Trace(rt), rt.cell("n", default=1)
    double = trace.computed("double", lambda: n.get() * 2)
    seen = watch(double)
    with rt.transaction():
        n.set(2)
        assert double.get() == 4
        n.set(3)
        assert double.get() == 6
        assert not open_runtime().cell("n").exists()
    assert (seen, trace.take()) == ([2, 6], ["double"] * 3)


def test_an_exception_leaves_no_trace(rt):
    trace, doc = Trace(rt), rt.cell("doc")
    doc.set({"a": 1, "b": 2})
    total = trace.computed("total", lambda: sum(doc.get().values()))
    trace.effect("show", total.get)
    commits = rt.stats()["store_commits"]
    trace.take()
    with aborted(rt):
        doc["a"].delete()
        doc["c"].set(10)
        rt.cell("new").set(1)
        assert total.get() == 12
    assert (doc.get(), doc.keys(), total.get()) == ({"a": 1, "b": 2}, ["a", "b"], 3)
    assert not rt.cell("new").exists()
    assert trace.take() == ["total"]
    assert rt.stats()["store_commits"] == commits


def test_after_an_abort_a_computation_depends_on_what_it_did_before(rt):
    flag, a, b = rt.cell("flag", default=True), rt.cell("a", default=1), rt.cell("b", default=2)
    trace = Trace(rt)
    pick = trace.computed("pick", lambda: a.get() if flag.get() else b.get())
    seen = watch(pick)
    with aborted(rt):
        flag.set(False)
        assert pick.get() == 2
    trace.take()
    b.set(20)
    assert trace.take() == []
    a.set(10)
    assert seen == [1, 10]


def test_an_interrupt_also_aborts(rt):
    n = rt.cell("n", default=0)
    with pytest.raises(KeyboardInterrupt), rt.transaction():
        n.set(1)
        raise KeyboardInterrupt
    assert n.get() == 0


def test_an_effect_declared_in_a_transaction_sees_only_what_commits(rt):
    n = rt.cell("n", default=0)
    with aborted(rt):
        n.set(1)
        seen = watch(n)
    assert 1 not in seen


def test_a_net_change_of_nothing_runs_nothing(rt):
    trace, n = Trace(rt), rt.cell("n")
    n.set(42)
    trace.effect("show", trace.computed("copy", n.get).get)
    trace.effect("keys", rt.cell("doc", default={}).keys)
    trace.take()
    with rt.transaction():
        n.set(0)
        n.set(42)
    assert trace.take() == []
    assert rt.stats()["store_commits"] == 1


def test_a_net_change_of_nothing_wakes_no_effect_though_it_was_read_midway(rt):
    n = rt.cell("n")
    n.set(42)
    copy = rt.computed(lambda: [n.get()])
    seen = watch(copy)
    with rt.transaction():
        n.set(0)
        assert copy.get() == [0]
        n.set(42)
    assert seen == [[42]]


def test_an_inner_transaction_aborts_alone_and_commits_with_the_outer(rt):
    doc = rt.cell("doc", default={})
    seen = watch(doc)
    with rt.transaction():
        doc["outer"].set(1)
        with aborted(rt):
            doc["outer"].set(2)
            doc["lost"].set(2)
        rt.transact(lambda: doc["inner"].set(3))
    with aborted(rt):
        rt.transact(lambda: doc["inner"].set(4))
    assert seen == [{}, {"outer": 1, "inner": 3}]


def test_transact_and_update_rerun_on_conflict(rt, open_runtime):
    other = open_runtime().cell("n")
    n = rt.cell("n", default=0)
    tried = []

    def add(value):
        tried.append(value)
        if len(tried) % 2:
            other.set(value + 10)
        return value + 1

    assert n.update(add) == 11
    rt.transact(lambda: n.set(add(n.get())))
    assert (tried, other.get()) == ([0, 10, 11, 21], 22)


def test_a_block_cannot_rerun_so_it_raises(rt, open_runtime):
    n, out = rt.cell("n", default=0), rt.cell("out", default="unset")
    seen = watch(out)
    with pytest.raises(ConflictError, match=r"rt\.transact"), rt.transaction():
        out.set(n.get())
        open_runtime().cell("n").set(1)
    assert (seen, out.get(), n.get()) == (["unset"], "unset", 1)


@pytest.mark.parametrize(
    ("read", "key", "conflicts"),
    [
        (lambda doc: doc["a"].get(), "a", True),
        (lambda doc: doc["a"].get(), "b", False),
        (lambda doc: doc["new"].exists(), "new", True),
        (lambda doc: doc["new"].exists(), "other", False),
        (lambda doc: doc.keys(), "new", True),
        (lambda doc: doc.keys(), "a", False),
        (lambda doc: doc.get(), "b", True),
        (lambda doc: doc.get(), "new", True),
    ],
)
def test_only_a_change_to_what_was_read_conflicts(rt, open_runtime, read, key, conflicts):
    other = open_runtime().cell("doc")
    other.set({"a": 1, "b": 2})
    expected = pytest.raises(ConflictError) if conflicts else contextlib.nullcontext()
    with expected, rt.transaction():
        read(rt.cell("doc"))
        rt.cell("out").set(1)
        other[key].set(9)
    assert rt.cell("out").exists() != conflicts


@pytest.mark.parametrize("warm", [False, True])
def test_a_decision_on_a_derived_total_conflicts_with_a_change_beneath_it(rt, open_runtime, warm):
    other = open_runtime().cell("seats")
    seats = rt.cell("seats", default={})
    inner = rt.computed(lambda: sum(seats.get().values()), name="inner")
    total = rt.computed(lambda: inner.get(), name="total")
    if warm:
        total.get()
    totals = []

    def book():
        totals.append(total.get())
        other["bob"].set(8)
        if totals[-1] + 5 <= 10:
            rt.cell("booked").set(True)

    rt.transact(book)
    assert totals == [0, 8]
    assert not rt.cell("booked").exists()


def test_writes_inside_one_row_from_two_runtimes_both_survive(rt, open_runtime):
    here, there = rt.cell("doc")["row"], open_runtime().cell("doc")["row"]
    for n in range(2):
        here["log"].append(f"here {n}")
        there["log"].append(f"there {n}")
    here["a"].set(1)
    there["b"].set(2)
    assert here.get() == {"log": ["here 0", "there 0", "here 1", "there 1"], "a": 1, "b": 2}


def test_a_transaction_never_sees_half_of_another(rt, open_runtime):
    other = open_runtime()

    def put(value):
        other.transact(lambda: [other.cell(name).set(value) for name in "ab"])

    def read():
        first = rt.cell("a").get()
        put(2)
        pairs.append((first, rt.cell("b").get()))

    pairs = []
    put(1)
    rt.transact(read)
    assert pairs in ([(1, 1)], [(2, 2)])


def test_a_node_that_reads_and_writes_one_cell_runs_once_for_each_outside_change(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    trace.effect("bump", lambda: n.set(n.get() + 1))
    assert (n.get(), trace.take()) == (1, ["bump"])
    for value in (10, 10, 0):
        n.set(value)
        assert (n.get(), trace.take()) == (value + 1, ["bump"])


def test_a_computation_is_not_invalidated_by_its_own_write(rt):
    trace, n = Trace(rt), rt.cell("n", default=0)
    clamp = trace.computed("clamp", lambda: n.set(min(n.get(), 5)), writes=[n])
    watch(clamp)
    trace.take()
    for _ in range(2):
        n.set(9)
        assert (n.get(), trace.take()) == (5, ["clamp"])


def test_its_write_still_wakes_a_node_of_the_same_name(rt):
    n = rt.cell("n", default=0)
    seen, bumps = [], []
    rt.effect(lambda: seen.append(n.get()), name="twin")
    rt.effect(lambda: bumps.append(n.update(lambda value: value + 1)), name="twin")
    assert (seen, bumps) == ([0, 1], [1])
    n.set(10)
    assert (seen, bumps) == ([0, 1, 10, 11], [1, 11])


def test_a_run_s_transaction_carries_its_node(rt):
    sources = []
    effect = rt.effect(lambda: sources.append(rt.host.transaction.source_action))
    with rt.transaction(change_group="form") as transaction:
        assert (transaction.source_action, transaction.change_group) == (None, "form")
    assert sources == [effect]


def test_a_sink_is_not_woken_by_its_own_group(rt):
    text = rt.cell("text", default="")
    form, other = watch(text, change_group="form"), watch(text, change_group="other")
    derived = watch(rt.computed(lambda: text.get().upper()), change_group="form")
    with rt.transaction(change_group="form"):
        text.set("a")
    rt.transact(lambda: text.set("b"), change_group="form")
    text.set("")
    rt.transact(lambda: text.set("c"), change_group="other")
    assert form == ["", "", "c"]
    assert derived == ["", "", "C"]
    assert other == ["", "a", "b", ""]


def test_a_group_s_write_does_not_hide_another_runtime_s(rt, open_runtime):
    doc = rt.cell("doc", default={})
    seen = watch(doc, change_group="form")
    with rt.transaction(change_group="form"):
        doc["mine"].set(1)
        open_runtime().cell("doc")["theirs"].set(2)
    assert seen == [{}, {"mine": 1, "theirs": 2}]


def test_an_effect_whose_commit_conflicts_runs_again(rt, open_runtime):
    other = open_runtime()
    trace, n, out = Trace(rt), rt.cell("n", default=0), rt.cell("out")

    def copy():
        out.set(n.get())
        other.cell("n").set(1)

    trace.effect("copy", copy)
    assert (other.cell("out").get(), trace.take()) == (1, ["copy", "copy"])


def test_transact_backs_off_with_jitter_and_gives_up_after_30_s(rt, open_runtime, monkeypatch):
    n, other, tries, pauses = rt.cell("n", default=0), open_runtime().cell("n"), [], []

    def lose(value):
        tries.append(value)
        other.set(value + 1)
        return -1

    began = time.monotonic()
    with monkeypatch.context() as patch, pytest.raises(ConflictError, match="30 s"):
        patch.setattr(time, "monotonic", lambda: began + 4 * len(tries))
        patch.setattr(time, "sleep", pauses.append)
        n.update(lose)
    assert (tries, n.get()) == (list(range(9)), 9)
    assert len(set(pauses)) == len(pauses) == 7 and max(pauses) <= 0.1
