"""Writers that are killed, and a disk that fills."""

import random
import resource
import time

import pytest
from tests.processes.bank import MONEY, audit, keep_transferring, transfer
from tests.processes.children import read, until

from quiesce import StoreError


def test_killing_writers_loses_and_tears_nothing(process_store, spawn, elsewhere, open_runtime):
    follower = open_runtime(clock=None)
    left, right = follower.cell("left", default=MONEY), follower.cell("right", default=0)
    views = []
    follower.effect(lambda: views.append((left.get(), right.get())))
    follower.start()
    moments = random.Random(0)
    acknowledged = {}
    for wave in range(5):
        names = [f"{wave} {number}" for number in range(3)]
        children = {name: spawn(keep_transferring, process_store, name) for name in names}
        for name, child in children.items():
            assert child.receive() == 1
            time.sleep(moments.uniform(0, 0.02))  # to land anywhere in a transfer
            counts = [1, *child.kill()]
            assert counts == [*range(1, len(counts) + 1)]
            acknowledged[name] = counts[-1]
    acknowledged["survivor"] = transfer(follower, "survivor")
    made = elsewhere(audit, process_store)
    assert made.keys() == acknowledged.keys()
    # The one more is a commit whose writer died before it could say so.
    assert {made[name] - count for name, count in acknowledged.items()} <= {0, 1}
    until(lambda: views[-1][1] == sum(made.values()))
    assert {sum(view) for view in views} == {MONEY}


def hang_in_a_transaction(rt, pipe):
    with rt.transaction():
        rt.cell("left").set(0)
        pipe.send("inside")
        pipe.recv()


def test_a_writer_killed_in_a_transaction_leaves_no_trace_and_no_lock(process_store, spawn, rt):
    child = spawn(hang_in_a_transaction, process_store)
    assert child.receive() == "inside"
    assert transfer(rt, "meanwhile") == 1
    child.kill()
    assert transfer(rt, "afterwards") == 1
    assert audit(rt) == {"meanwhile": 1, "afterwards": 1}


def fill_the_disk(rt, pipe):
    """A limit on the size of files fails a write as a full disk does, and needs no privileges."""
    rows = rt.cell("rows", default={})
    sizes = []
    rt.effect(lambda: sizes.append(len(rows.keys())))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    with pytest.raises(StoreError, match="disk that is not full"):
        for number in range(100):
            with rt.transaction():
                rows[f"{number} a"].set(bytes(30_000))
                rows[f"{number} b"].set(bytes(30_000))
    assert number > 0
    assert sizes == [*range(0, 2 * number + 1, 2)]
    assert len(rows.keys()) == 2 * number
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    rows["with room again"].set(bytes(30_000))
    return number


def test_a_full_disk_is_a_clear_error_and_loses_nothing(process_store, elsewhere):
    if not process_store.startswith("lmdb:"):
        pytest.skip("a full Redis is in test_redis_failures.py")
    stored = elsewhere(fill_the_disk, process_store)
    keys = [f"{number} {half}" for number in range(stored) for half in "ab"]
    assert elsewhere(read, process_store, "rows") == [
        dict.fromkeys([*keys, "with room again"], bytes(30_000))
    ]
