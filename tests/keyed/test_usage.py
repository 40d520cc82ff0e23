"""Ordinary ways of calling the operators, and ordinary mistakes."""

import itertools
from dataclasses import dataclass
from enum import Enum

import pytest

from quiesce import ConfigError, InvalidValueError, MissingError, UsageError
from quiesce_plugins import keyed


@dataclass
class Post:
    author: int
    tags: set[str]


class Author(Enum):
    FIRST = 1


@pytest.fixture
def rows(rt):
    rows = rt.cell("rows")
    rows.set({"a": 1, "b": -2, "c": 1})
    return rows


@pytest.fixture
def posts(rt):
    posts = rt.cell("posts", type=dict[str, Post])
    posts.set({key: Post(1, {key}) for key in "abcd"})
    return posts


def test_a_group_is_read_by_the_integer_that_named_it(rows):
    groups = keyed.group_by(rows, abs)
    sizes = keyed.map(groups, len)
    joined = keyed.map(rows, lambda n: sizes[abs(n)].get(0))
    assert groups[2].get() == {"b": -2}
    assert joined.get() == {"a": 2, "b": 1, "c": 2}
    rows["a"].set(2)
    assert joined.get() == {"a": 2, "b": 2, "c": 1}


def test_a_typed_group_is_read_by_its_integer_or_enum(posts):
    groups = keyed.group_by(posts, lambda post: Author(post.author))
    assert groups[1].get() == groups[Author.FIRST].get() == posts.get()


def test_a_wrong_key_is_refused_with_the_name_of_the_type(posts):
    with pytest.raises(InvalidValueError, match=r"A dict\[str, Post\] cannot have the key 1.5"):
        keyed.filter(posts, bool)[1.5]


def test_a_vanished_group_is_not_told_to_take_a_default(rows):
    total = keyed.sum(keyed.group_by(rows, abs, name="groups")["2"])
    assert total.get() == -2
    rows["b"].delete()
    with pytest.raises(MissingError, match=r'groups\["2"\] is absent.$'):
        total.get()


@pytest.mark.parametrize("fn", [abs, str, int.bit_length])
def test_a_built_in_may_serve_several_operators(rows, fn):
    for _ in range(2):
        assert keyed.map(rows, fn)["b"].get() == fn(-2)


def test_a_def_names_its_operator(rt, rows):
    def doubled(n):
        return 2 * n

    keyed.map(rows, doubled)
    assert [node["name"] for node in rt.graph()] == ["doubled"]


@pytest.mark.parametrize("side", [0, 1])
def test_reduce_may_change_either_argument_deep_inside(posts, side):
    def merge(*pair):
        pair[side].tags.update(pair[1 - side].tags)
        return pair[side]

    merged = keyed.reduce(posts, merge, initial=Post(1, set()))
    assert merged.get().tags == set("abcd")
    posts["b"].delete()
    posts["c"].delete()
    assert merged.get().tags == set("ad")


def test_reduce_compares_a_tuple_with_rows_that_were_tuples(rows):
    ranked = keyed.map(rows, lambda key, n: (n, key), with_key=True)
    assert keyed.reduce(ranked, max, initial=(0, "")).get() == [1, "c"]


@pytest.mark.parametrize(
    ("options", "message"), [({"piece": "shop"}, "rt.piece"), ({"writes": []}, "takes no writes=")]
)
def test_a_wrong_option_is_explained(rows, options, message):
    with pytest.raises(ConfigError, match=message):
        keyed.map(rows, abs, **options)


def test_check_idempotent_checks_each_row(open_runtime):
    rt, ticks = open_runtime(check_idempotent=True), itertools.count()
    rows, rate = rt.cell("rows"), rt.cell("rate", default=2)
    rows.set({"a": 1, "b": 0})
    scaled = keyed.map(rows, lambda n: n * rate.get() or next(ticks))
    assert scaled["a"].get() == 2
    with pytest.raises(UsageError, match="twice for the key 'b'"):
        scaled.get()
    rows["b"].set(2)
    rate.set(3)
    assert keyed.sum(keyed.filter(scaled, lambda n: n > 3)).get() == 6
