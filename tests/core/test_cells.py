"""Reading and writing cells."""

import pytest
from tests.core.traces import Trace, watch

import quiesce
from quiesce import InvalidValueError, MissingError, ReadOnlyError


def test_a_default_is_read_while_absent_and_stored_by_the_first_write(rt):
    prefs = rt.cell("prefs", default={"theme": "dark", "tabs": [1]})
    assert prefs.get() == {"theme": "dark", "tabs": [1]}
    assert (prefs["theme"].get(), prefs.keys()) == ("dark", ["tabs", "theme"])
    assert not prefs.exists()
    assert rt.stats()["store_commits"] == 0
    prefs["tabs"].append(2)
    assert rt.cell("prefs").get() == {"theme": "dark", "tabs": [1, 2]}
    prefs["theme"].delete()
    assert prefs["theme"].get(None) is None
    prefs.delete()
    assert prefs["theme"].get() == "dark"


def test_a_reader_of_a_default_wakes_when_the_document_appears_without_it(rt):
    seen = []
    rt.effect(lambda: seen.append(rt.cell("prefs", default={"a": 1})["a"].get("absent")))
    rt.cell("prefs").set({"b": 2})
    assert seen == [1, "absent"]


def test_missing_dicts_on_the_way_are_created(rt):
    rt.cell("orders")["a17"]["line"]["qty"].set(3)
    assert rt.cell("orders").get() == {"a17": {"line": {"qty": 3}}}


def test_reading_what_is_absent_raises_a_key_error_that_names_it(rt):
    cell = rt.cell("orders")["a17"]
    for read in (cell.get, cell.keys, cell.pull, lambda: cell.update(str)):
        with pytest.raises(MissingError, match=r'^orders\["a17"\] is absent') as caught:
            read()
        assert isinstance(caught.value, KeyError)
    assert (cell.get(None), cell.get(default=5), cell.exists()) == (None, 5, False)


def test_update_returns_the_new_value(rt):
    count = rt.cell("count", default=1)
    assert [count.update(lambda n: n * 2) for _ in range(2)] == [2, 4]
    assert count.get() == 4


def test_lists_take_append_positions_and_delete(rt):
    for items in (rt.cell("items"), rt.cell("doc")["items"]):
        for value in "abc":
            items.append({"v": value})
        items[0]["v"].set("A")
        assert (items[-1]["v"].get(), items.keys(), items[3].exists()) == ("c", [0, 1, 2], False)
        second = watch(items[1])
        items[0].delete()
        assert second == [{"v": "b"}, {"v": "c"}]


def test_deleting_what_is_absent_does_nothing(rt):
    rt.cell("doc").delete()
    rt.cell("doc")["a"]["b"].delete()
    assert not rt.cell("doc").exists()
    assert rt.stats()["store_commits"] == 0


def test_a_document_whose_last_key_is_deleted_is_an_empty_dict(rt, open_runtime):
    rt.cell("doc")["a"].set(1)
    rt.cell("doc")["a"].delete()
    assert rt.cell("doc").get() == {} == open_runtime().cell("doc").get()


def test_a_document_may_change_its_kind(rt, open_runtime):
    values = [{"a": 1}, [1], {"b": 2}, 5, {}, None, {"a": 3}]
    there = open_runtime().cell("doc")
    seen = []
    rt.effect(lambda: seen.append(rt.cell("doc")["a"].get("absent")))
    for value in values:
        rt.cell("doc").set(value)
        assert there.get() == value
    assert seen == ["absent", 1, "absent", 3]


def test_a_write_through_the_wrong_kind_is_refused(rt):
    doc = rt.cell("doc")
    before = {"n": 1, "list": [1], "dict": {}, "none": None}
    doc.set(before)
    for write, message in [
        (doc["n"]["k"].set, "of type int, not a dict"),
        (doc["none"]["k"].set, "None, not a dict"),
        (doc["list"]["k"].set, "a list, not a dict"),
        (doc["list"][1].set, r"no position 1.*append\(\)"),
        (doc["dict"][0].set, "a dict, not a list"),
        (doc[17].set, "keys of a dict are text"),
        (doc["dict"].append, "only a list"),
        (doc.append, "only a list"),
    ]:
        with pytest.raises(InvalidValueError, match=message):
            write(2)
    assert doc.get() == before


@pytest.mark.parametrize("key", [None, 1.5, True, b"k", ("a", "b"), slice(1)], ids=repr)
def test_a_key_is_text_or_a_position(rt, key):
    with pytest.raises(InvalidValueError, match="must be text"):
        rt.cell("doc")[key]


def test_ids_that_start_with_a_dollar_are_reserved(rt):
    with pytest.raises(InvalidValueError, match=r"starts with \$"):
        rt.cell("$results")
    rt.cell("total").set("data")
    assert rt.computed(lambda: "result", name="total").get() == "result"
    rt.idle()
    assert rt.cell("total").get() == "data"


def test_ids_are_global_to_the_space_and_spaces_are_independent(rt, open_runtime):
    rt.piece("a").cell("doc").set(1)
    assert rt.piece("b").cell("doc").get() == 1 == open_runtime(space="default").cell("doc").get()
    other = open_runtime(space="other")
    assert not other.cell("doc").exists()
    other.cell("doc").set(2)
    assert rt.cell("doc").get() == 1


def test_iterating_in_and_bool_show_the_right_call(rt):
    cell = rt.cell("doc", default={})
    for misuse, hint in [
        (lambda: list(cell), r"keys\(\)"),
        (lambda: "a" in cell, r"exists\(\)"),
        (lambda: bool(cell), r"get\(\)"),
        (lambda: cell.__setitem__("a", 1), r"\.set\(value\)"),
        (lambda: cell.__delitem__("a"), r"\.delete\(\)"),
    ]:
        with pytest.raises(TypeError, match=hint):
            misuse()


def test_setting_a_large_value_writes_only_what_differs(open_runtime):
    changed = []

    class Plugin:
        @quiesce.hookimpl
        def quiesce_committed(self, changes):
            changed.extend(change.key for change in changes)

    rt = open_runtime(plugins=[Plugin()])
    rows = {str(n): {"n": n, "same": 0} for n in range(100)}
    doc = rt.cell("doc")
    doc.set(rows)
    trace = Trace(rt)
    trace.effect("n", doc["7"]["n"].get)
    trace.effect("same", doc["7"]["same"].get)
    trace.effect("other", doc["8"].get)
    trace.take(), changed.clear()
    doc.set({**rows, "7": {"n": -1, "same": 0}})
    assert (changed, trace.take()) == (["7"], ["n"])


def test_reading_one_row_loads_one_entry(rt, open_runtime):
    rt.cell("doc").set({str(n): n for n in range(100)})
    reader = open_runtime()
    assert reader.cell("doc")["7"].get() == 7
    assert reader.stats()["data_reads"] == 1
    assert len(reader.cell("doc").keys()) == 100
    assert reader.stats()["data_reads"] == 1


def test_a_computation_is_a_read_only_cell(rt):
    stats = rt.computed(lambda: {"a": [1]}, name="stats")
    assert isinstance(stats, quiesce.Cell)
    assert (stats["a"][0].get(), stats.keys(), stats["b"].exists()) == (1, ["a"], False)
    for write in (stats.set, stats["a"].set, stats["a"].append):
        with pytest.raises(ReadOnlyError, match="stats"):
            write(1)
    for write in (stats.delete, lambda: stats.update(dict)):
        with pytest.raises(ReadOnlyError, match="stats"):
            write()


def test_get_is_never_behind_the_store_and_takes_effects_with_it(rt, open_runtime):
    seen = watch(rt.cell("a", default=0))
    open_runtime().cell("a").set(1)
    assert seen == [0]
    assert rt.cell("unrelated").get(None) is None
    assert seen == [0, 1]


def test_a_set_takes_in_other_runtimes_commits_too(rt, open_runtime):
    other = open_runtime()
    a, b = rt.cell("a", default=0), rt.cell("b", default=0)
    seen = []
    rt.effect(lambda: seen.append((a.get(), b.get())))
    other.cell("a").set(1)
    b.set(1)
    assert seen[-1] == (1, 1)
    other.cell("b").set(2)
    b.set(1)  # what this runtime last saw there
    assert other.cell("b").get() == 1
