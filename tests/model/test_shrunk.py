"""Cases that the state machine reaches only in a long run, cut down to their essentials."""

from contextlib import suppress

import pytest


@pytest.mark.parametrize("gate", [{}, {"debounce": 2}], ids=["ungated", "gated"])
def test_a_writer_that_ran_twice_in_an_aborted_transaction_still_follows_its_input(rt, gate):
    source, copy = rt.cell("source", default=0), rt.cell("copy")
    rt.computed(lambda: copy.set(source.get()), name="copier", writes=[copy], **gate)
    assert copy.get() == 0
    with suppress(ZeroDivisionError), rt.transaction():
        for value in (1, 2):
            source.set(value)
            assert copy.get() == value
        raise ZeroDivisionError
    assert copy.pull() == 0
    source.set(3)
    assert copy.pull() == 3


def test_a_child_that_was_declared_in_an_aborted_transaction_ends_with_it(rt):
    wanted = rt.cell("wanted", default=False)

    @rt.computed
    def parent():
        return wanted.get() and rt.computed(lambda: 1, name="child").get()

    assert parent.get() is False
    with suppress(ZeroDivisionError), rt.transaction():
        wanted.set(True)
        assert parent.get() == 1
        raise ZeroDivisionError
    assert parent.get() is False
    assert [node["name"] for node in rt.graph()] == ["parent"]
