"""Transfers that show a lost, torn or repeated commit: each moves 1 and counts itself."""

import os

from quiesce import StoreError

MONEY = 1_000_000


def transfer(rt, name):
    """Give the number of transfers made under this name, this one included."""
    left, right = rt.cell("left", default=MONEY), rt.cell("right", default=0)
    made = rt.cell("made", default={})[name]

    def move():
        left.update(lambda money: money - 1)
        right.update(lambda money: money + 1)
        rt.cell("padding")[name].set(os.urandom(20_000))  # so that a commit spans several pages
        made.set(made.get(0) + 1)
        return made.get()

    return rt.transact(move)


def keep_transferring(rt, pipe, name):
    """A child's work: report each transfer that was acknowledged, and each failure as text."""
    failing = False
    while True:
        if pipe.poll(0.01 if failing else 0):
            return "stopped"
        try:
            pipe.send(transfer(rt, name))
            failing = False
        except StoreError as error:
            if not failing:
                pipe.send(type(error).__name__)
            failing = True


def audit(rt, pipe=None):
    """Check that the books balance, and give each name's number of transfers."""
    left, right, made = rt.transact(
        lambda: (rt.cell("left").get(MONEY), rt.cell("right").get(0), rt.cell("made").get({}))
    )
    assert (left, right) == (MONEY - sum(made.values()), sum(made.values()))
    return made
