"""Two worlds run one random program, and differ only in their labelled inputs.

An effect with an empty ceiling must not be shown different values in them. It may be refused in
one alone, since a label says what a run read and what woke it. Set QUIESCE_TEST_EXAMPLES for more.
"""

import os
import random

import pytest

from quiesce_plugins import keyed
from quiesce_plugins.cfc import FlowError, label

EXAMPLES = int(os.environ.get("QUIESCE_TEST_EXAMPLES", 24))
KEYS = "abc"
REFUSED = "refused"


class World:
    """Each reader gives a small number, or raises ZeroDivisionError."""

    def __init__(self, rt, seed):
        self.rt = rt
        self.random = random.Random(seed)
        self.people, self.numbers = rt.cell("people"), rt.cell("numbers")
        self.readers = [self.people[key][field].get for key in KEYS for field in ("open", "shut")]
        self.readers += [self.numbers[key].get for key in KEYS]
        # Which readers have no way at all to a secret.
        self.public = {*range(0, 6, 2), 6, 7}
        self.streams = []
        self.seen = {}
        for number in range(14):
            self.grow(f"n{number}")
        for index, read in enumerate(self.readers):
            rt.effect(lambda index=index, read=read: self.show(index, read), ceiling=[])

    def show(self, index, read):
        try:
            self.seen[index] = read()
        except FlowError:
            self.seen[index] = REFUSED
        except ZeroDivisionError:
            self.seen[index] = "failed"

    def grow(self, name):
        pool = sorted(self.public) if self.random.random() < 0.3 else range(len(self.readers))
        inputs = self.random.choices(pool, k=3)
        shape = self.random.choice(SHAPES)
        if self.public.issuperset(inputs) and shape not in (fold, group):
            self.public.add(len(self.readers))
        self.readers.append(shape(self, name, *[self.readers[index] for index in inputs]))


def safe(read):
    try:
        return read()
    except ZeroDivisionError:
        return 0


def add(world, name, x, y, _):
    return world.rt.computed(lambda: (x() + y()) % 3, name=name).get


def branch(world, name, x, y, z):
    return world.rt.computed(lambda: y() if x() else z(), name=name).get


def divide(world, name, x, y, _):
    return world.rt.computed(lambda: x() // y(), name=name).get


def catch(world, name, x, *_):
    return world.rt.computed(lambda: safe(x), name=name).get


def link(world, name, x, *_):
    numbers = world.numbers
    return world.rt.computed(lambda: numbers["ab"[x() % 2]], name=name).get


def side_write(world, name, x, y, _):
    out = world.rt.cell(name)["row"]
    world.rt.computed(lambda: out.set(safe(x) and safe(y)), name=name, writes=[out])
    return out.get


def reshape(world, name, x, *_):
    out = world.rt.cell(name, default={})
    world.rt.effect(lambda: out["row"].set(0) if safe(x) else out["row"].delete())
    return lambda: len(out.keys())


def event(world, name, x, y, _):
    out = world.rt.cell(name, default=0)
    store = world.rt.handler(lambda value: out.set((value + safe(y)) % 3), name=name)
    world.streams.append(lambda: store.send(safe(x)))
    return out.get


def join(world, name, x, *_):
    return keyed.map(world.numbers, lambda n: n and x(), name=name)["a"].get


def fold(world, name, x, *_):
    passed = keyed.filter(world.numbers, lambda n: n > safe(x), name=name)
    count = keyed.count(passed, name=name + "-count")
    return lambda: count.get() % 3


def group(world, name, *_):
    groups = keyed.group_by(world.numbers, lambda n: n, name=name)
    return lambda: len(groups["1"].get({})) % 3


SHAPES = [add, branch, branch, divide, catch, link, side_write, reshape, event, join, fold, group]


def fill(rt):
    rt.cell("people").set({key: {"open": 1, "shut": 1} for key in KEYS})
    rt.cell("numbers").set(dict.fromkeys(KEYS, 1))
    label(rt.cell("people"), "pii", at=("*", "shut"))
    label(rt.cell("numbers")["c"], "hr")
    return rt


def differences(open_runtime, seed, **settings):
    """Play a seed, and give each pair of values that one effect was shown in the two worlds."""

    def start(space):
        return open_runtime(space=space, **settings)

    worlds = [World(fill(start(space)), seed) for space in "xy"]
    shared, found = random.Random(seed), []
    for step in range(12):
        key, value, action = shared.choice(KEYS), shared.randrange(3), shared.random()
        for index, space in enumerate("xy"):
            world, private = worlds[index], random.Random(f"{seed}/{step}/{space}")
            with world.rt.transaction():
                world.people[private.choice(KEYS)]["shut"].set(private.randrange(3))
                world.numbers["c"].set(private.randrange(3))
                if action < 0.3:
                    world.people[key]["open"].set(value)
                elif action < 0.6:
                    world.numbers["ab"[key == "b"]].set(value)
            for send in world.streams if action > 0.7 else []:
                world.rt.transact(send)
                world.rt.idle()
            if action > 0.92:
                world.rt.close()
                world = worlds[index] = World(start(space), seed)
            world.rt.idle()
            assert REFUSED not in [world.seen[each] for each in world.public]
        for index, first in worlds[0].seen.items():
            second = worlds[1].seen[index]
            if first != second and REFUSED not in (first, second):
                found.append((step, index, first, second))
    return found


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_labelled_inputs_change_nothing_that_is_shown(open_runtime, seed, caplog):
    assert differences(open_runtime, seed) == []
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_the_worlds_do_differ_if_ceilings_are_not_enforced(open_runtime):
    found = differences(open_runtime, 0, cfc="off")
    assert any(index >= 9 for _, index, _, _ in found)  # in a derived value, too
