"""When the probe runs."""

from quiesce import hookimpl
from quiesce_plugins.cfc import label, labels


def probes_of(rt, action):
    before = rt.stats()["cfc_probes"]
    action()
    return rt.stats()["cfc_probes"] - before


def test_it_is_not_called_while_the_space_has_no_label(rt):
    source = rt.cell("source", default=0)
    rt.computed(lambda: source.get() + 1).sink(id, ceiling=[])
    rt.handler(source.set, name="store").send(5).result()
    assert labels(source) == set()
    assert (source.get(), rt.stats()["cfc_probes"]) == (5, 0)


def test_it_is_skipped_if_nothing_was_written(rt, secret):
    assert probes_of(rt, lambda: rt.transact(secret.get)) == 0
    assert probes_of(rt, lambda: secret.sink(id, ceiling=["pii"])) == 0


def test_it_runs_once_for_many_reads_writes_and_savepoints(rt):
    rows, links, copies = rt.cell("rows"), rt.cell("links"), rt.cell("copies")
    keys = list(map(str, range(50)))
    rows.set(dict.fromkeys(keys, 1))
    links.set({key: rows[key] for key in keys})
    label(rows, "pii", at=("*",))

    def copy_all():
        for key in keys:
            with rt.transaction():
                copies[key].set(links[key].get())

    assert probes_of(rt, lambda: rt.transact(copy_all)) == 1
    assert labels(copies["49"]) == {"pii"}


def test_it_runs_at_most_once_for_a_run(rt, secret):
    last = secret
    for _ in range(5):
        last = rt.computed(lambda previous=last: previous.get() + 1)
    last.sink(id)
    assert probes_of(rt, lambda: label(secret, "hr")) == 6  # the write, and five results
    assert probes_of(rt, lambda: secret.set(2)) == 1  # the results met the same labels again
    assert (last.get(), labels(last)) == (7, {"pii", "hr"})


def test_a_run_that_reads_elsewhere_in_one_row_is_probed_again(rt, users):
    field = rt.cell("field", default="plan")
    shown = rt.computed(lambda: users["ann"][field.get()].get())
    for name, expected in [("plan", set()), ("email", {"pii"}), ("plan", set())]:
        field.set(name)
        assert labels(shown) == expected


def test_other_plugins_are_spared_nothing(rt, secret):
    asked = []

    class Audit:
        @hookimpl
        def quiesce_cfc_read(self, address):
            asked.append(str(address))

        @hookimpl
        def quiesce_cfc_prepare(self, transaction):
            asked.append(transaction.source_action.name)

        @hookimpl
        def quiesce_cfc_probe(self):
            return None

    rt.computed(lambda: secret.get(), name="copy").sink(id, ceiling=["pii"])
    rt.host.register(Audit())
    secret.set(2)
    assert asked == ["secret", "copy", "copy"]
