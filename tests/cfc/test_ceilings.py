"""Ceilings, and the setting that says what becomes of a read above one."""

import pytest

from quiesce import ConfigError, QuiesceError
from quiesce_plugins.cfc import FlowError, any_of, label, labels


def watch(rt, read, **options):
    """What an effect is given at each run: a value, or the `FlowError`."""
    seen = []

    @rt.effect(**options)
    def post():
        try:
            seen.append(read())
        except FlowError as error:
            seen.append(error)

    return seen


def kinds(seen):
    return ["refused" if isinstance(each, FlowError) else each for each in seen]


@pytest.mark.parametrize(
    ("ceiling", "outcome"),
    [
        (None, 1),
        ([], "refused"),
        (["pii"], "refused"),
        (["hr", "legal"], "refused"),
        (["pii", "hr"], 1),
        (("pii", "legal", "more"), 1),
    ],
)
def test_a_ceiling_must_hold_a_tag_of_each_clause(rt, secret, ceiling, outcome):
    label(secret, any_of("hr", "legal"))
    assert kinds(watch(rt, secret.get, ceiling=ceiling)) == [outcome]


def test_the_error_names_the_node_the_address_and_the_tag(rt, users):
    [error] = watch(rt, lambda: users["ann"]["email"].get(), ceiling=["hr"])
    assert isinstance(error, QuiesceError)
    assert all(word in str(error) for word in ("'post'", 'users["ann"]["email"]', "'pii'", "'hr'"))
    assert rt.stats()["cfc_violations"] == 1


def test_an_uncaught_error_is_logged_in_full_and_nothing_is_written(rt, secret, caplog):
    out, acted = rt.cell("out"), []

    @rt.effect(ceiling=[])
    def post():
        out.set("started")
        acted.append(secret.get())

    assert acted == [] and not out.exists()
    assert "may not read secret, which is labelled 'pii'" in caplog.text


def test_public_fields_and_keys_may_be_read(rt, users):
    seen = watch(rt, lambda: [users[key]["plan"].get() for key in users.keys()], ceiling=[])  # noqa: SIM118
    assert seen == [["free", "pro"]]


def test_a_second_read_is_refused_too(rt, secret):
    def insist():
        with pytest.raises(FlowError):
            secret.get()
        return secret.get(None)

    assert kinds(watch(rt, insist, ceiling=[])) == ["refused"]


def test_no_way_of_reading_goes_round(rt, secret):
    link, rows = rt.cell("link"), rt.cell("rows")
    link.set(secret)
    rows.set({"a": 1})
    label(rows, "pii")
    derived = rt.computed(lambda: secret.get())
    broken = rt.computed(lambda: {}[secret.get()])
    for read in (
        link.get,
        derived.get,
        broken.get,
        rows.keys,
        rows["b"].exists,
        lambda: rt.transact(secret.get),
        lambda: secret.update(abs),
    ):
        assert kinds(watch(rt, read, ceiling=[])) == ["refused"]


def test_a_sink_is_not_called_until_the_value_is_public(rt, secret):
    copy, seen = rt.cell("copy", default=0), []
    copy.sink(seen.append, ceiling=[])
    rt.transact(lambda: copy.set(secret.get()))
    copy.set(2)
    assert seen == [0, 2]


def test_the_first_label_reaches_an_effect_declared_before_it(rt):
    source = rt.cell("source", default=1)
    seen = watch(rt, rt.computed(lambda: source.get()).get, ceiling=[])
    label(source, "pii")
    assert kinds(seen) == [1, "refused"]


def test_a_declassified_result_may_be_read(rt, users):
    count = rt.computed(lambda: len(users.get()), declassify=["pii"])
    seen = watch(rt, count.get, ceiling=[])
    users["ann"]["email"].set("new@example.org")
    users["cy"].set({"email": "cy@example.org"})
    assert seen == [2, 3]


def test_a_computation_may_have_a_ceiling(rt, secret):
    with pytest.raises(FlowError, match="computation 'report'"):
        rt.computed(lambda: secret.get(), name="report", ceiling=[]).get()


def test_a_result_computed_before_its_input_was_labelled_is_not_shown(rt, secret):
    copy = rt.cell("copy", default=0)
    shown, seen = rt.computed(lambda: copy.get()), []
    shown.sink(seen.append, ceiling=[])
    with rt.transaction():
        copy.set(secret.get())
        assert shown.get() == 1
    assert seen == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ceiling": "pii"}, "list of tags"),
        ({"ceiling": [1]}, "text, not int"),
        ({"ceiling": [any_of("a", "b")]}, "no any_of"),
        ({"declassify": True}, "list of tags"),
        ({"declassify": [""]}, "not empty"),
    ],
)
def test_bad_options_are_refused(rt, options, message):
    with pytest.raises(ConfigError, match=message):
        rt.computed(lambda: 1, name="one", **options)
    assert rt.graph() == []


def test_observe_logs_once_and_counts_each(open_runtime, secret, caplog):
    rt = open_runtime(cfc="observe")
    seen = watch(rt, rt.cell("secret").get, ceiling=[])
    rt.cell("secret").set(2)
    assert (seen, rt.stats()["cfc_violations"]) == ([1, 2], 2)
    assert caplog.text.count("may not read secret") == 1
    rt.transact(lambda: rt.cell("copy").set(rt.cell("secret").get()))
    assert labels(rt.cell("copy")) == {"pii"}


def test_off_neither_checks_nor_spreads_nor_erases(open_runtime, secret):
    rt = open_runtime(cfc="off")
    assert watch(rt, rt.cell("secret").get, ceiling=[]) == [1]
    rt.transact(lambda: rt.cell("copy").set(rt.cell("secret").get()))
    rt.cell("secret").set(2)
    assert (labels(rt.cell("copy")), labels(secret)) == (set(), {"pii"})
    assert rt.stats()["cfc_probes"] == rt.stats()["cfc_violations"] == 0


def test_an_unknown_mode_is_refused(open_runtime):
    with pytest.raises(ConfigError, match='"enforce", "observe" or "off", not \'on\''):
        open_runtime(cfc="on")


def test_a_read_that_was_admitted_is_refused_once_its_label_grows(rt, secret):
    tick = rt.cell("tick", default=0)
    shown = rt.computed(lambda: tick.get() + secret.get(), ceiling=["pii"])
    for number in (1, 2):
        tick.set(number)
        assert shown.get() == number + 1
    label(secret, "hr")
    for number in (3, 4):
        tick.set(number)
        with pytest.raises(FlowError):
            shown.get()
    assert rt.stats()["cfc_violations"] == 2
