"""A gate holds back a new value, but not a new label on the value that it holds."""

import pytest

from quiesce_plugins import keyed
from quiesce_plugins.cfc import FlowError, label, labels


@pytest.fixture
def email(rt):
    cell = rt.cell("email")
    cell.set("ann@example.org")
    return cell


@pytest.mark.parametrize("gate", ["throttle", "debounce"])
@pytest.mark.parametrize("held", [False, True])
def test_a_later_label_passes_a_gate(rt, email, gate, held):
    upper = rt.computed(lambda: email.get().upper())
    slow = rt.computed(lambda: upper.get(), **{gate: 60})
    slower = rt.computed(lambda: slow.get(), **{gate: 600})
    assert labels(slower) == set()
    if held:
        email.set("bob@example.org")
        assert slower.get() == "ANN@EXAMPLE.ORG"
    label(email, "pii")
    with pytest.raises(FlowError):
        rt.computed(lambda: slower.get(), ceiling=[]).get()

    last = slower.get()
    email.set("cy@example.org")
    assert slower.get() == last  # the gates are shut again


def test_so_does_one_from_another_runtime(rt, open_runtime, email):
    slow = rt.computed(lambda: email.get(), throttle=60)
    assert labels(slow) == set()
    label(open_runtime().cell("email"), "pii")
    assert labels(slow) == {"pii"}


@pytest.mark.parametrize("size", [1, 300])  # the readers of a result are marked later if many
def test_so_does_one_that_comes_by_way_of_a_key(rt, size):
    rows = rt.cell("rows")
    rows.set({str(key): key for key in range(size)})
    texts = keyed.map(rows, str, name="texts")
    slow = [rt.computed(lambda key=key: texts[key].get(), throttle=60) for key in rows.get()]
    texts.sink(id)
    assert all(labels(each) == set() for each in slow)
    label(rows, "pii", at=("*",))
    assert all(labels(each) == {"pii"} for each in slow)


def test_a_write_with_another_label_is_held_like_any_write(rt, email, secret, clock):
    slow = rt.computed(lambda: email.get(), throttle=60)
    assert labels(slow) == set()
    rt.transact(lambda: email.set(secret.get()))
    assert (slow.get(), labels(slow)) == ("ann@example.org", set())
    clock.advance(60)
    assert (slow.get(), labels(slow)) == (1, {"pii"})
