"""Several processes on one store."""

import pytest
from tests.processes.children import read, ready, release, until, write

from quiesce import ConflictError


def increment(rt, pipe, times):
    counter = rt.cell("counter", default=0)
    ready(pipe)
    return [counter.update(lambda count: count + 1) for _ in range(times)]


def test_eight_processes_lose_no_increment(process_store, spawn, rt):
    children = [spawn(increment, process_store, 100) for _ in range(8)]
    release(children)
    assert sorted(count for child in children for count in child.receive()) == [*range(1, 801)]
    assert rt.cell("counter").get() == 800


def book(rt, pipe, name, limit):
    bookings = rt.cell("bookings", default={})
    seats = rt.computed(lambda: list(bookings.get().values()))
    total = rt.computed(lambda: sum(seats.get()), name="total")
    booked = []

    def book_one():
        if total.get() >= limit:
            return False
        bookings[f"{name} {len(booked)}"].set(1)  # a new row, which alone would never conflict
        return True

    ready(pipe)
    while rt.transact(book_one):
        booked.append(f"{name} {len(booked)}")
    return booked


def test_a_limit_on_a_derived_total_is_never_exceeded(process_store, spawn, rt):
    children = [spawn(book, process_store, name, 120) for name in "abcdef"]
    release(children)
    booked = [key for child in children for key in child.receive()]
    assert len(booked) == 120
    assert rt.cell("bookings").get() == dict.fromkeys(booked, 1)


def test_a_decision_on_a_total_is_made_again_if_a_row_arrives_beneath_it(
    process_store, elsewhere, rt
):
    bookings = rt.cell("bookings", default={})
    total = rt.computed(lambda: sum(bookings.get().values()), name="total")
    totals = []

    def book_the_last_seat():
        totals.append(total.get())
        if len(totals) == 1:
            elsewhere(write, process_store, {("bookings", "theirs"): 1})
        if totals[-1] < 1:
            bookings["ours"].set(1)

    rt.transact(book_the_last_seat)
    assert totals == [0, 1]
    assert bookings.get() == {"theirs": 1}


def test_a_document_written_after_the_first_pass_converges_at_idle(process_store, elsewhere, rt):
    prices = rt.cell("prices", default={})
    seen = []
    rt.computed(lambda: sum(prices.get().values()), name="total").sink(seen.append)
    rt.idle()
    elsewhere(write, process_store, {("prices", "tea"): 3}, {("prices", "jam"): 4})
    assert seen == [0]
    rt.idle()
    assert seen == [0, 7]


def test_a_driver_follows_another_process(process_store, elsewhere, open_runtime):
    rt = open_runtime(clock=None)
    seen = []
    rt.cell("prices", default={}).sink(seen.append)
    rt.start()
    elsewhere(write, process_store, {("prices", "tea"): 3})
    until(lambda: len(seen) == 2)
    assert seen == [{}, {"tea": 3}]


def increment_own_row(rt, pipe, key, times):
    row = rt.cell("counters")[key]
    tries = []
    ready(pipe)
    for _ in range(times):
        row.update(lambda count: tries.append(count) or count + 1)
    return tries


def test_different_rows_do_not_conflict(process_store, spawn, rt):
    rt.cell("counters").set(dict.fromkeys("abcd", 0))
    children = [spawn(increment_own_row, process_store, key, 50) for key in "abcd"]
    release(children)
    assert [child.receive() for child in children] == [[*range(50)]] * 4
    assert rt.cell("counters").get() == dict.fromkeys("abcd", 50)


@pytest.mark.parametrize("theirs", ["b", "new"])
def test_a_block_commits_over_a_change_to_another_row(process_store, elsewhere, rt, theirs):
    rows = rt.cell("rows")
    rows.set({"a": 1, "b": 1})
    with rt.transaction():
        rows["a"].set(rows["a"].get() + 1)
        elsewhere(write, process_store, {("rows", theirs): 9})
    assert rows.get() == {"a": 2, "b": 1, theirs: 9}


def test_a_block_conflicts_with_a_change_to_its_own_row(process_store, elsewhere, rt):
    rows = rt.cell("rows")
    rows.set({"a": 1, "b": 1})
    with pytest.raises(ConflictError), rt.transaction():
        rows["b"].set(rows["a"].get() + 1)
        elsewhere(write, process_store, {("rows", "a"): 9})
    assert rows.get() == {"a": 9, "b": 1}


@pytest.mark.parametrize("second", [("accounts", "b"), ("savings", "b")], ids=["row", "document"])
@pytest.mark.parametrize("kind", ["computed", "effect", "transact"])
def test_a_load_in_the_middle_of_a_run_is_never_torn(process_store, elsewhere, rt, kind, second):
    elsewhere(write, process_store, {("accounts", "a"): 100, second: 0})
    starts, views = [], []

    def look():
        starts.append(rt.cell("accounts")["a"].get())
        if len(starts) == 1:
            elsewhere(write, process_store, {("accounts", "a"): 60, second: 40})
        views.append((starts[-1], rt.cell(second[0])[second[1]].get()))

    if kind == "computed":
        rt.computed(look).get()
    else:
        getattr(rt, kind)(look)
    assert starts == [100, 60]
    assert views == [(60, 40)]


def test_ten_thousand_rows_go_in_one_transaction(process_store, elsewhere, rt):
    rows = rt.cell("rows", default={})
    totals = []
    rt.computed(lambda: sum(rows.get().values()), name="total").sink(totals.append)
    elsewhere(write, process_store, {("rows", str(number)): 1 for number in range(10_000)})
    rt.idle()
    before = rt.stats()["store_commits"]
    with rt.transaction():
        for number in range(10_000):
            rows[str(number)].update(lambda count: count + 1)
    assert rt.stats()["store_commits"] == before + 1
    assert totals == [0, 10_000, 20_000]
    assert elsewhere(read, process_store, "rows") == [{str(n): 2 for n in range(10_000)}]


def test_one_row_of_a_large_document_costs_one_row(process_store, elsewhere, rt):
    elsewhere(write, process_store, {("rows", str(number)): 1 for number in range(1000)})
    assert rt.cell("rows")["500"].update(lambda count: count + 1) == 2
    assert rt.stats()["data_reads"] == 1


def test_a_follower_that_fell_off_the_log_wakes_only_what_differs(
    process_store, elsewhere, open_runtime, caplog
):
    url = f"{process_store}?log_commits=8"
    rt = open_runtime(url)
    rows = rt.cell("rows")
    rows.set({"changed": 0, "restored": 0, "untouched": 0})
    runs = []
    for key in ("changed", "restored", "untouched", "new"):
        rt.effect(lambda key=key: runs.append((key, rows[key].get(None))))
    runs.clear()
    commits = [{("rows", "changed"): n, ("rows", "restored"): n % 30} for n in range(1, 31)]
    elsewhere(write, url, {("rows", "new"): 1}, *commits)
    rt.idle()
    assert sorted(runs) == [("changed", 30), ("new", 1)]
    assert caplog.text.count("reloading") == 1


def test_a_writer_that_fell_off_the_log_overwrites_nothing(process_store, elsewhere, open_runtime):
    url = f"{process_store}?log_commits=8"
    counter = open_runtime(url).cell("rows")["counter"]
    counter.set(0)
    tries = []

    def add_one(count):
        tries.append(count)
        if len(tries) == 1:
            elsewhere(write, url, *[{("rows", "counter"): n} for n in range(1, 31)])
        return count + 1

    assert counter.update(add_one) == 31
    assert tries == [0, 30]
    assert elsewhere(read, url, "rows") == [{"counter": 31}]
