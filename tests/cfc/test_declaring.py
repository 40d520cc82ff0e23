"""Declared labels, and which of them a read takes."""

import msgspec
import pytest

from quiesce import InvalidValueError, StoreError, UsageError
from quiesce.plugin import Address
from quiesce_plugins.cfc import any_of, label, labels


def taken_by(rt, read):
    return labels(rt.computed(lambda: read()))


def test_a_label_binds_one_field(rt):
    people = rt.cell("people")
    people.set({"ann": {"email": "a", "plan": "free"}, "bob": {"email": "b"}})
    label(people["ann"]["email"], "pii")
    assert labels(people["ann"]["email"]) == frozenset({"pii"})
    assert isinstance(labels(people), frozenset)
    assert labels(people["ann"]["plan"]) == labels(people["bob"]) == set()
    assert people["ann"].get() == {"email": "a", "plan": "free"}


def test_declared_labels_only_grow(secret):
    label(secret, "hr", any_of("a", "b"))
    label(secret, "hr")
    for change in (lambda: secret.set(2), secret.delete, lambda: secret.set({"row": 1})):
        change()
        assert labels(secret) == {"pii", "hr", any_of("b", "a")}


def test_a_pattern_binds_future_rows(users):
    users["cy"].set({"email": "c", "plan": "free"})
    assert labels(users["cy"]["email"]) == {"pii"}
    assert labels(users["cy"]["plan"]) == set()
    users.set({"di": {"email": "d"}})
    assert labels(users["di"]["email"]) == {"pii"}


def test_a_pattern_binds_the_items_of_a_list(rt):
    team = rt.cell("team")
    team.set({"members": [{"email": "a", "age": 1}]})
    label(team, "pii", at=("members", "*", "email"))
    team["members"].append({"email": "b", "age": 2})
    assert labels(team["members"][1]["email"]) == labels(team["members"][-1]) == {"pii"}
    assert labels(team["members"][1]["age"]) == set()


@pytest.mark.parametrize("path", [(), ("row",)], ids=["document", "row"])
def test_a_labelled_item_that_moves_stays_labelled(rt, path):
    items = rt.cell("items")[path[0]] if path else rt.cell("items")
    items.set(["public", "private"])
    label(items[1], "pii")
    assert labels(items[0]) == set()
    assert labels(items[-1]) == {"pii"}
    items[0].delete()
    assert (items[0].get(), labels(items[0])) == ("private", {"pii"})


def test_absent_data_may_be_labelled(rt):
    later = rt.cell("later")
    label(later["row"], "pii")
    assert not later.exists()
    later.set({"row": 1, "other": 2})
    assert (labels(later["row"]), labels(later["other"])) == ({"pii"}, set())


def test_deep_and_shallow_reads(rt):
    tree = rt.cell("tree")
    tree.set({"a": {"b": {"c": 1}, "beside": 2}})
    label(tree, "above")
    label(tree["a"]["b"], "at")
    label(tree["a"]["b"]["c"], "under")
    label(tree["a"]["beside"], "beside")
    assert taken_by(rt, tree["a"]["b"].get) == {"above", "at", "under"}
    assert taken_by(rt, tree["a"]["b"].keys) == {"above", "at"}
    assert taken_by(rt, tree["a"]["b"].exists) == {"above", "at"}
    assert taken_by(rt, tree.keys) == {"above"}
    assert taken_by(rt, tree.get) == {"above", "at", "under", "beside"}


def test_a_read_takes_the_label_of_each_hop(rt, secret):
    near, far = rt.cell("near"), rt.cell("far")
    label(near, "route")
    near.set(secret)
    far.set({"to": near})
    assert labels(far["to"]) == taken_by(rt, far["to"].get) == {"pii", "route"}
    assert labels(far) == set()  # a link within a container is not followed


def test_labelling_through_a_link_reaches_its_target(rt):
    people, me = rt.cell("people"), rt.cell("me")
    people["ann"].set({"email": "a", "plan": "free"})
    me.set(people["ann"])
    label(me["email"], "pii")
    assert labels(people["ann"]["email"]) == labels(me["email"]) == {"pii"}
    assert labels(me["plan"]) == set()


def test_a_label_is_undone_with_its_transaction(rt):
    cell = rt.cell("cell")
    cell.set(1)
    with pytest.raises(ZeroDivisionError), rt.transaction():
        label(cell, "pii")
        assert labels(cell) == {"pii"}
        raise ZeroDivisionError
    assert labels(cell) == set()


def test_one_alternative_is_a_plain_tag():
    assert any_of("a") == any_of("a", "a") == "a"
    assert repr(any_of("b", "a")) == "any_of('a', 'b')"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cell: label(cell), "needs a tag"),
        (lambda cell: label(cell, ""), "not empty"),
        (lambda cell: label(cell, "two\nlines"), "printable"),
        (lambda cell: label(cell, "ok", 7), "text, not int"),
        (lambda cell: label(cell, ["a", "b"]), "separate arguments"),
        (lambda cell: label(cell, "pii", at="email"), "tuple of keys"),
        (lambda cell: label(cell, "pii", at=("*", 1.5)), "tuple of keys"),
        (lambda cell: label(cell, any_of()), "at least one"),
        (lambda cell: label(cell, any_of("a", None)), "text, not NoneType"),
    ],
)
def test_a_bad_label_is_refused(rt, call, message):
    cell = rt.cell("cell")
    with pytest.raises(InvalidValueError, match=message):
        call(cell)
    assert labels(cell) == set()


def test_only_stored_cells_are_labelled(rt):
    one = rt.computed(lambda: 1, name="one")
    with pytest.raises(UsageError, match="labels of what it reads"):
        label(one, "pii")
    for call in (lambda: label("users", "pii"), lambda: labels("users")):
        with pytest.raises(UsageError, match="A cell is needed"):
            call()


@pytest.mark.parametrize("text", ["{", '{"later": []}', '{"declared": [[[], [[]]]]}'])
def test_a_damaged_label_is_never_taken_as_public(rt, secret, text):
    rt.host.annotate("cfc", Address("secret"), text)
    copy = rt.cell("copy")
    for call in (lambda: labels(secret), lambda: rt.transact(lambda: copy.set(secret.get()))):
        with pytest.raises(StoreError, match="label is damaged"):
            call()
    assert not copy.exists()


class Contact(msgspec.Struct, rename="camel"):
    home_email: str
    plan: str


def test_a_pattern_names_a_field_as_its_type_does(rt):
    teams = rt.cell("teams", type=dict[int, list[Contact]])
    teams.set({7: [Contact("ann@example.org", "pro")]})
    label(teams, "pii", at=("*", "*", "home_email"))
    assert (labels(teams[7][0]["home_email"]), labels(teams[7][0]["plan"])) == ({"pii"}, set())
    assert labels(rt.cell("teams")["7"][0]["homeEmail"]) == {"pii"}


def test_a_pattern_names_a_key_as_its_type_does(rt):
    pay = rt.cell("pay", type=dict[str, dict[int, float]])
    pay.set({"ann": {2024: 1.0, 2025: 2.0}})
    label(pay, "hr", at=("*", 2025))
    assert (labels(pay["ann"][2025]), labels(pay["ann"][2024])) == ({"hr"}, set())
