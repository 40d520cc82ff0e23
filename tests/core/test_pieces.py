"""Pieces: named groups of nodes."""

import pytest
from tests.core.traces import Trace

from quiesce import InvalidValueError


def test_a_piece_is_found_by_name_and_the_runtime_is_main(rt):
    assert rt.piece("shop") is rt.piece("shop")
    assert (rt.piece("main"), rt.name) == (rt, "main")


@pytest.mark.parametrize("name", ["", 7, None, "x" * 5000], ids=["empty", "7", "None", "long"])
def test_a_bad_name_is_refused(rt, name):
    with pytest.raises(InvalidValueError, match="piece's name"):
        rt.piece(name)


def test_pieces_share_cells_and_may_reuse_each_other_s_names(rt):
    def declare(piece, factor):
        n = piece.cell("n", default=1)

        @piece.computed
        def scaled():
            return n.get() * factor

        @piece.handler
        def bump(amount):
            return n.update(lambda value: value + amount)

        return scaled, bump

    (double, _), (triple, bump) = declare(rt.piece("a"), 2), declare(rt.piece("b"), 3)
    assert bump.send(4).result() == 5
    assert (double.get(), triple.get()) == (10, 15)
    assert [each["name"] for each in rt.graph()] == ["a/scaled", "a/bump", "b/scaled", "b/bump"]


def test_stop_ends_every_kind_of_node_and_its_gates_and_keeps_the_data(rt, clock):
    piece = rt.piece("shop")
    n, trace = piece.cell("n", default=0), Trace(piece)
    trace.computed("published", n.get, publish=True)
    trace.effect("gated", n.get, debounce=5)
    piece.handler(n.set, name="put")
    n.set(1)
    trace.take()
    piece.stop()
    piece.stop()
    assert n.update(lambda value: value + 1) == 2
    rt.idle()
    assert (trace.take(), rt.graph(), clock.now()) == ([], [], 0)


def test_an_effect_may_stop_its_own_piece(rt):
    piece = rt.piece("once")
    n, trace = piece.cell("n", default=0), Trace(piece)
    trace.effect("stopper", lambda: n.get() and piece.stop())
    n.set(1)
    n.set(2)
    assert (trace.take(), rt.graph()) == (["stopper", "stopper"], [])
