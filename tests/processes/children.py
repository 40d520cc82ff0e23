"""Real processes, each with a runtime of its own and a pipe to the test."""

import multiprocessing
import time
import traceback

import quiesce

PATIENCE = 60

# Children share nothing with the test's process, and do not each pay for the imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["pytest", "quiesce", "quiesce_backends.lmdb", "quiesce_backends.redis"]
)


class ChildFailure(Exception):
    pass


def _main(work, url, pipe, arguments):
    try:
        with quiesce.open(url) as rt:
            result = work(rt, pipe, *arguments)
    except Exception:
        result = ChildFailure(traceback.format_exc())
    pipe.send(result)


class Child:
    """Runs `work(rt, pipe, *arguments)`. What that returns is its last message."""

    def __init__(self, work, url, *arguments):
        self._pipe, theirs = _context.Pipe()
        self._process = _context.Process(target=_main, args=(work, url, theirs, arguments))
        self._process.start()
        self.pid = self._process.pid
        theirs.close()

    def send(self, message=None):
        self._pipe.send(message)

    def receive(self):
        assert self._pipe.poll(PATIENCE), "the child said nothing"
        message = self._pipe.recv()
        if isinstance(message, ChildFailure):
            raise message
        return message

    def kill(self):
        """End it with SIGKILL, and give the messages that were not yet received."""
        self._process.kill()
        self._process.join()
        messages = []
        while not self._pipe.closed:
            try:
                messages.append(self.receive())
            except (EOFError, ConnectionResetError):
                self._pipe.close()
        return messages


def ready(pipe):
    """In a child: wait for `release`."""
    pipe.send("ready")
    pipe.recv()


def release(children):
    """Let the children go on together, once all are ready."""
    assert [child.receive() for child in children] == ["ready"] * len(children)
    for child in children:
        child.send()


def write(rt, pipe, *transactions):
    """A child's work: commit each {(document, key): value} as one transaction."""
    for values in transactions:
        with rt.transaction():
            for (document, key), value in values.items():
                rt.cell(document)[key].set(value)


def read(rt, pipe, *documents):
    """A child's work: what a process with no history finds in the store."""
    return rt.transact(lambda: [rt.cell(document).get(None) for document in documents])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
