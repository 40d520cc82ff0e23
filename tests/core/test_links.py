"""Cells stored as values."""

import pytest
from tests.core.traces import Trace, watch

from quiesce import Cell, MissingError, QuiesceError, ReadOnlyError


@pytest.fixture
def users(rt):
    users = rt.cell("users")
    users.set({"ada": {"age": 36, "tags": []}, "bob": {"age": 50}})
    return users


def test_reading_at_or_through_a_link_follows_it(rt, users, open_runtime):
    rt.cell("session")["user"].set(users["ada"])
    rt.cell("alias").set(rt.cell("session"))
    for runtime in (rt, open_runtime()):
        user = runtime.cell("alias")["user"]
        assert user.get() == {"age": 36, "tags": []}
        assert (user["age"].get(), user.keys(), user.exists()) == (36, ["age", "tags"], True)


def test_each_hop_is_a_dependency(rt, users):
    first, second = rt.cell("first"), rt.cell("second")
    second.set(users["ada"])
    first.set(second)
    seen = watch(first["age"])
    users["ada"]["age"].set(37)
    second.set(users["bob"])
    users["ada"]["age"].set(38)
    first.set(users["ada"])
    users["bob"]["age"].set(51)
    second.delete()
    assert seen == [36, 37, 50, 38]


def test_writing_at_a_link_replaces_it_and_writing_beneath_follows_it(rt, users):
    for link in (rt.cell("whole"), rt.cell("doc")["row"], rt.cell("doc")["a"]["b"]):
        users["ada"].set({"age": 36, "tags": []})
        link.set(users["ada"])
        link["age"].set(37)
        link["tags"].append("x")
        link.set("nobody")
        assert link.get() == "nobody"
        link.set(users["ada"])
        link.delete()
        assert not link.exists()
        assert users["ada"].get() == {"age": 37, "tags": ["x"]}


def test_append_at_a_link_adds_to_its_target(rt, users):
    rt.cell("tags").set(users["ada"]["tags"])
    rt.cell("tags").append("x")
    assert users["ada"]["tags"].get() == ["x"]


def test_links_inside_a_container_come_back_as_cells_and_are_not_followed(rt, users, open_runtime):
    team = rt.cell("team")
    team.set({"members": [users["ada"]]})
    seen = watch(team)
    users["ada"]["age"].set(37)
    assert seen == [{"members": [users["ada"]]}]
    (member,) = open_runtime().cell("team").get()["members"]
    assert isinstance(member, Cell)
    assert member["age"].get() == 37


def test_a_dangling_link_is_absent_until_its_target_appears(rt):
    link = rt.cell("link")
    link.set(rt.cell("target")["k"])
    with pytest.raises(MissingError):
        link.get()
    seen = []
    rt.effect(lambda: seen.append(link.get("absent")))
    link["a"].set(1)
    assert seen == ["absent", {"a": 1}]
    assert rt.cell("target").get() == {"k": {"a": 1}}


def test_a_circle_of_links_is_an_error_that_a_write_mends(rt):
    a, b = rt.cell("a"), rt.cell("b")
    a.set(b)
    b.set(a)
    for use in (a.get, a["k"].get, lambda: a["k"].set(1)):
        with pytest.raises(QuiesceError, match=r"(?i)link"):
            use()
    b.set(1)
    assert a.get() == 1


def test_a_link_into_itself_is_an_error(rt):
    a = rt.cell("a")
    a.set(a["k"])
    with pytest.raises(QuiesceError, match=r"(?i)link"):
        a.get()


def test_a_link_to_a_computation_demands_it_and_is_read_only_beneath(rt):
    trace, n = Trace(rt), rt.cell("n", default=1)
    link = rt.cell("link")
    link.set(trace.computed("double", lambda: {"v": n.get() * 2}))
    assert trace.take() == []
    seen = watch(link["v"])
    n.set(2)
    assert (seen, trace.take()) == ([2, 4], ["double", "double"])
    with pytest.raises(ReadOnlyError, match="double"):
        link["v"].set(0)


def test_a_computation_may_return_a_link(rt, users):
    trace, who = Trace(rt), rt.cell("who", default="ada")
    seen = watch(trace.computed("current", lambda: users[who.get()])["age"])
    users["ada"]["age"].set(37)
    assert trace.take() == ["current"]
    who.set("bob")
    assert seen == [36, 37, 50]


def test_a_link_to_an_anonymous_computation_never_leads_to_another_runtime_s(rt, open_runtime):
    other = open_runtime()
    other.computed(lambda: "unrelated")
    try:
        rt.cell("link").set(rt.computed(lambda: "meant"))
    except QuiesceError as error:
        assert "name" in str(error)
    assert other.cell("link").get("absent") == "absent"
