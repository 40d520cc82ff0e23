"""Keyed operators carry labels, for each key."""

import pytest

from quiesce_plugins import keyed
from quiesce_plugins.cfc import FlowError, label, labels


@pytest.fixture
def rows(rt):
    cell = rt.cell("rows")
    cell.set({"a": 1, "b": 2, "c": 3})
    label(cell["b"], "pii")
    return cell


def keys_label(rt, cell):
    return labels(rt.computed(lambda: cell.keys()))


def test_map_labels_each_key_by_itself(rt, rows):
    doubled = keyed.map(keyed.map(rows, abs), lambda n: n * 2)
    assert [labels(doubled[key]) for key in "abc"] == [set(), {"pii"}, set()]
    assert labels(doubled) == {"pii"}
    seen = []
    doubled["a"].sink(seen.append, ceiling=[])
    doubled["b"].sink(seen.append, ceiling=[])
    assert seen == [2]


def test_a_join_labels_the_keys_that_read_the_secret(rows, secret):
    label(secret, "hr")
    joined = keyed.map(rows, lambda n: secret.get() if n == 3 else 0)
    assert [labels(joined[key]) for key in "ac"] == [set(), {"pii", "hr"}]
    rows["c"].set(4)
    assert labels(joined["c"]) == set()


@pytest.mark.parametrize("kept", [True, False])
def test_whether_a_row_passed_a_filter_is_labelled(rt, rows, kept):
    passed = keyed.filter(rows, lambda n: kept or n != 2)
    assert labels(rt.computed(lambda: passed["b"].exists())) == {"pii"}
    assert keys_label(rt, passed) == labels(passed) == labels(keyed.count(passed)) == {"pii"}


def test_groups_named_by_a_secret_are_labelled(rt, users):
    groups = keyed.group_by(users, lambda user: user["email"])
    assert keys_label(rt, groups) == labels(groups["ann@example.org"]) == {"pii"}
    assert labels(groups["nobody@example.org"]) == {"pii"}


def test_a_group_that_a_secret_row_stays_out_of_is_labelled(rows):
    assert labels(keyed.group_by(rows, lambda n: n % 2)["1"]) == {"pii"}


@pytest.mark.parametrize(
    "fold",
    [keyed.sum, lambda rows, **options: keyed.reduce(rows, max, initial=0, **options)],
    ids=["sum", "reduce"],
)
def test_a_fold_takes_the_join_and_lets_go_of_it(rt, secret, fold):
    rows = rt.cell("rows")
    rows.set({"a": 1, "b": 1})
    total, public = fold(rows), fold(rows, declassify=["pii"])
    assert labels(total) == set()
    rt.transact(lambda: rows["b"].set(secret.get()))
    assert (labels(total), labels(public)) == ({"pii"}, set())
    rows["b"].set(1)
    assert labels(total) == set()


def test_a_later_pattern_reaches_every_key(rt):
    rows = rt.cell("rows")
    rows.set({"a": {"email": "a"}, "b": {"email": "b"}})
    sizes = keyed.map(rows, len)
    assert labels(sizes) == set()
    label(rows, "pii", at=("*", "email"))
    assert labels(sizes["a"]) == labels(sizes["b"]) == {"pii"}


def test_keys_made_from_a_secret_stay_labelled(rt, users):
    index = rt.cell("index", default={})
    mapped = keyed.map(index, abs)
    assert keys_label(rt, mapped) == set()
    rt.transact(lambda: index[users["ann"]["email"].get()].set(1))
    assert keys_label(rt, mapped) == labels(keyed.count(index)) == {"pii"}


def test_a_failed_row_is_labelled(rows):
    inverse = keyed.map(rows, lambda n: 1 // (n - 2), declassify=["pii"])
    assert labels(inverse["b"]) == labels(inverse) == {"pii"}


def test_a_failed_row_does_not_fail_the_other_keys_of_a_later_map(rows):
    inverse = keyed.map(rows, lambda n: 1 // (n - 2))
    assert keyed.map(inverse, abs)["a"].get() == 1


def test_map_may_declassify(rt, users):
    plans, seen = keyed.map(users, lambda user: user["plan"], declassify=["pii"]), []
    plans.sink(seen.append, ceiling=[])
    assert seen == [{"ann": "free", "bob": "pro"}]


def test_map_may_have_a_ceiling(rows):
    calls = []
    shown = keyed.map(rows, lambda n: calls.append(n), ceiling=[])
    with pytest.raises(FlowError):
        shown["b"].get()
    assert shown["a"].get() is None
    assert sorted(calls) == [1, 3]


def test_after_a_restart_a_changed_secret_labels_only_its_own_key(rt, rows, open_runtime):
    keyed.map(rows, abs, name="mapped").get()
    rt.close()
    after = open_runtime()
    after.cell("rows")["b"].set(5)
    mapped = keyed.map(after.cell("rows"), abs, name="mapped")
    assert [labels(mapped[key]) for key in "ab"] == [set(), {"pii"}]


def test_labels_resume(rt, rows, open_runtime):
    def declare(rt):
        passed = keyed.filter(rt.cell("rows"), lambda n: n != 2, name="passed")
        mapped = keyed.map(rt.cell("rows"), abs, name="mapped")
        return mapped["a"], mapped["b"], keyed.sum(passed, name="total")

    assert list(map(labels, declare(rt))) == [set(), {"pii"}, {"pii"}]
    rt.close()
    after = open_runtime()
    assert list(map(labels, declare(after))) == [set(), {"pii"}, {"pii"}]
    assert after.stats()["row_runs"] == 0
