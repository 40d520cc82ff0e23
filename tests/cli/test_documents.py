"""`get`, `set` and `ls`."""

import json
import math
from pathlib import Path

import pytest
from tests.cli.terminal import cursor, run

from quiesce.backend import Commit
from quiesce_plugins.cfc import label


def test_set_and_get_by_keys_and_positions(rt, cli):
    assert cli("set", "orders", "a17", '{"lines": [1, 2], "7": "seven"}').text == ""
    assert cli("set", "orders", "a17", "lines", "-1", "-5", "--json").json == -5
    assert rt.cell("orders").get() == {"a17": {"lines": [1, -5], "7": "seven"}}
    assert cli("get", "orders", "a17", "lines", 0).json == 1
    assert cli("get", "orders", "a17", 7).json == "seven"


def test_a_number_is_a_key_where_there_is_no_list(rt, cli):
    rt.cell("codes").set({"0": "zero"})
    assert cli("set", "codes", "007", "null").status == cli("set", "new", 0, 1).status == 0
    assert rt.cell("codes").get() == {"0": "zero", "007": None}
    assert rt.cell("new").get() == {"0": 1}
    assert cli("get", "codes", "007").json is None


def test_what_json_lacks_goes_out_and_comes_back(rt, cli):
    rt.cell("target").set({"k": 5})
    value = {"b": b"\0\xff", "f": -math.inf, "l": rt.cell("target")["k"], "d": {"$bytes": "x"}}
    rt.cell("a").set(value)
    printed = cli("get", "a")
    assert printed.json == {
        "b": {"$bytes": "AP8="},
        "f": {"$float": "-inf"},
        "l": {"$link": ["target", "k"]},
        "d": {"$dict": {"$bytes": "x"}},
    }
    assert cli("set", "b", printed.text).status == 0
    assert rt.cell("b").get() == rt.cell("a").get()
    assert cli("get", "b", "l").json == 5


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["stock"], "an address and then JSON"),
        (["stock", "tea", "green"], "double quotes"),
        (["stock", '{"a": 1, "a": 2}'], "'a' twice"),
        (["stock", "1e999"], "too large"),
        (["stock", str(2**64)], "64 bits"),
        (["stock", "[" * 300 + "]" * 300], "200"),
        (["stock", "[" * 100_000], "cannot be stored"),
        (["stock", '"\\ud800"'], "stock"),
        (["stock", '{"$bytes": "?"}'], "base64"),
        (["stock", '{"$link": []}'], "a document id"),
        (["stock", '{"$link": ["stock", 1.5]}'], "float"),
        (["stock", "tea", "deeper", "1"], 'stock["tea"]'),
        (["$space", "1"], "starts with $"),
        (["stock", "1", "--stor", "x"], "--stor"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_set_changes_nothing(rt, cli, words, complaint):
    rt.cell("stock").set({"tea": 5})
    before = cursor(rt)
    assert complaint in cli("set", *words).error
    assert cursor(rt) == before


@pytest.mark.parametrize("command", ["get", "ls"])
def test_what_is_absent_is_an_error(rt, cli, command):
    rt.cell("stock").set({"tea": 5})
    assert 'stock["rum"] is absent' in cli(command, "stock", "rum").error
    assert "publish=True" in cli(command, "stock", "--result").error


def test_results_are_read_without_the_code(rt, cli):
    rt.computed(lambda: {"tea": 10}, name="value", publish=True)
    rt.idle()
    assert cli("get", "--result", "value", "tea").json == 10
    assert cli("ls", "--result").lines == ["value"]
    assert cli("ls", "--result", "value").lines == ["tea"]
    assert "add --result" in cli("get", "value").error


def test_ls_lists_documents_or_keys(rt, cli):
    rt.cell("b").set({"y": 1, "x": 2})
    rt.cell("a").set({})
    label(rt.cell("only labelled"), "pii")
    rt.stream("sell").send(1)
    assert cli("ls").lines == cli("ls", "--json").json == ["a", "b"]
    assert sorted(cli("ls", "b").lines) == ["x", "y"]
    assert {"a", "$events/sell"} < set(cli("ls", "--all").lines)
    assert cli("ls", "--space", "another").lines == []


def test_users_text_never_reaches_the_terminal_as_codes(rt, cli):
    name = "\x1b[2J[bold]a\nb"
    rt.cell(name).set(name)
    assert cli("ls").lines == ["\\x1b[2J[bold]a\\nb"]
    assert cli("get", name).lines == [json.dumps(name)]
    assert "\x1b" not in cli("get", name + "?").error


def test_a_damaged_entry_is_named_and_can_be_replaced(rt, cli):
    rt.cell("stock").set({"tea": 5, "rum": 1})
    rt.host.backend.commit(Commit(b"damage", cursor(rt), [("stock", "/tea", b"\xc1")]))
    assert 'stock["tea"] is damaged' in cli("get", "stock").error
    assert 'stock["tea"] is damaged' in cli("watch", "stock", "tea").error
    assert cli("get", "stock", "rum").json == 1
    assert cli("ls").lines == ["stock"]
    assert cli("set", "stock", "tea", 6).status == 0
    assert cli("get", "stock").json == {"tea": 6, "rum": 1}


@pytest.mark.parametrize("words", [["get", "a"], ["watch", "a"], ["ls"], ["events"], ["dump", "f"]])
def test_looking_creates_no_store(words):
    assert "There is no store at" in run(*words).error
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("words", [["set", "a", str(2**64)], ["set", "$a", 1], ["send", "a", "{"]])
def test_a_refused_write_leaves_a_new_store_without_documents(cli, words):
    assert cli(*words).error
    assert cli("ls", "--all").lines == []


def test_ls_lists_links_that_lead_nowhere(rt, cli):
    rt.cell("circle").set(rt.cell("circle"))
    rt.cell("dangling").set(rt.cell("absent"))
    assert cli("ls").lines == ["circle", "dangling"]
