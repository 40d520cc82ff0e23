"""Real processes: killed, paused past their leases, and forked."""

import os
import random
import signal
import threading
import time

import pytest

import quiesce
from quiesce_plugins.tasks import task

PATIENCE = 90
KILLS = int(os.environ.get("QUIESCE_TEST_EXAMPLES", 5))

# Two streams of one piece number their events, and each event sends one more to another piece.
SERVER = """
import os, signal, sys, quiesce

rt = quiesce.open(sys.argv[1], lease=0.5)
count, log = rt.cell("count", default=0), rt.cell("log", default={})
copied, copies = rt.cell("copied", default=0), rt.cell("copies", default={})

@rt.piece("copier").handler
def copy(number):
    copies[str(copied.update(lambda value: value + 1) - 1)].set(number)

def note(number):
    place = count.update(lambda value: value + 1) - 1
    log[str(place)].set(number)
    copy.send(number)
    if sys.argv[2:] == [str(number)]:
        sys.argv.pop()
        print("pausing", flush=True)
        signal.raise_signal(signal.SIGSTOP)
    return [place, os.getpid()]

rt.handler(note, name="even")
rt.handler(note, name="odd")
rt.run()
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def send(rt, number):
    return rt.stream("odd" if number % 2 else "even").send(number)


def assert_once_and_in_order(rt, intents):
    assert [intent.result(PATIENCE)[0] for intent in intents] == list(range(len(intents)))
    until(lambda: not rt.host.events.entries("copier/copy"))
    expected = {str(number): number for number in range(len(intents))}
    assert rt.cell("log").get() == expected
    assert rt.cell("copies").get() == expected


def test_servers_killed_at_random_moments(spawn, open_runtime):
    rt, chance = open_runtime(clock=None), random.Random(1)
    servers = {each.pid: each for each in (spawn(SERVER), spawn(SERVER))}
    intents = []

    def burst():
        with rt.transaction():
            intents.extend([send(rt, len(intents) + n) for n in range(chance.randint(50, 150))])

    for _ in range(KILLS):
        intents.append(send(rt, len(intents)))
        serving = servers.pop(intents[-1].result(PATIENCE)[1])
        killer = threading.Timer(chance.uniform(0, 0.05), serving.kill)
        burst()
        killer.start()
        burst()
        killer.join()
        serving.wait()
        replacement = spawn(SERVER)
        servers[replacement.pid] = replacement
    assert_once_and_in_order(rt, intents)


def test_a_server_paused_past_its_lease(spawn, open_runtime):
    rt = open_runtime(clock=None)
    with rt.transaction():
        intents = [send(rt, number) for number in range(40)]
    sleeper = spawn(SERVER, 25)
    assert sleeper.stdout.readline() == "pausing\n"
    successor = spawn(SERVER)
    assert {intent.result(PATIENCE)[1] for intent in intents[25:]} == {successor.pid}
    sleeper.send_signal(signal.SIGCONT)
    intents += [send(rt, number) for number in range(40, 60)]
    intents[-1].result(PATIENCE)
    successor.kill()
    successor.wait()
    intents.append(send(rt, 60))
    assert intents[-1].result(PATIENCE)[1] == sleeper.pid
    assert_once_and_in_order(rt, intents)


def test_a_killed_task_runs_again_with_the_same_id(spawn, open_runtime):
    worker = spawn("""
import sys, time, quiesce
from quiesce_plugins.tasks import task

rt = quiesce.open(sys.argv[1], lease=0.5)

@task(rt)
def charge(order):
    print(quiesce.current_event().id, flush=True)
    time.sleep(600)

rt.run()
""")
    rt = open_runtime(clock=None)
    intent = rt.stream("charge").send("a17")
    assert worker.stdout.readline() == intent.id + "\n"
    worker.kill()
    task(rt, name="charge")(lambda order: [order, quiesce.current_event().id])
    assert intent.result(PATIENCE) == ["a17", intent.id]


@pytest.mark.parametrize("drive", ["", "rt.start()"])
def test_children_of_a_fork_send_and_serve(spawn, open_runtime, drive):
    parent = spawn(f"""
import os, sys, warnings, quiesce
from quiesce_plugins.tasks import task

warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
rt = quiesce.open(sys.argv[1])
count = rt.cell("count", default=0)
bump = rt.handler(lambda _: count.update(lambda value: value + 1), name="bump")

@task(rt)
async def double(number):
    return number * 2

def work():
    for _ in range(10):
        number = bump.send().result(60)
    assert double.send(number).result(60) == number * 2

{drive}
work()
children = []
for _ in range(2):
    children.append(os.fork())
    if not children[-1]:
        work()
        sys.exit()
work()
print([os.waitpid(child, 0)[1] for child in children])
""")
    assert parent.communicate(timeout=PATIENCE)[0] == "[0, 0]\n"
    assert open_runtime().cell("count").get() == 40
