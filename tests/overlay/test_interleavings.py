"""A client and three servers, interleaved at random, against a plain model.

The servers also move in the middle of the client's calls: before any of its loads and commits.
"""

import os
import random
from dataclasses import dataclass
from itertools import count

import pytest

import quiesce

EXAMPLES = int(os.environ.get("QUIESCE_TEST_EXAMPLES", 8))
GUESS = "speculative-guess"
STREAMS = 3


class App:
    """An event is a chain of words: its handler records the first, and sends the rest onward."""

    def __init__(self, rt, streams):
        self.rt = rt
        self.words = rt.cell("words", default=[])
        self.times = rt.cell("times", default={})
        self.banned = rt.cell("banned", default={})
        self.author = rt.cell("author", default="nobody")
        for number in streams:
            rt.handler(lambda chain, number=number: self.record(number, chain), name=f"s{number}")

    def record(self, stream, chain):
        word, *rest = chain
        self.words.append(word)
        self.times[word].set(self.times[word].get(0) + 1)
        self.author.set(GUESS if self.rt.host.settings["overlay"] else word)
        ban = self.banned[word].get(None)
        if rest and ban != "childless":
            self.send((stream + 1) % STREAMS, rest)
        if ban == "dropped":
            raise quiesce.Drop(word)

    def send(self, stream, chain):
        return self.rt.stream(f"s{stream}").send(chain)


def derive(rt, **options):
    words, author = rt.cell("words", default=[]), rt.cell("author", default="nobody")
    return rt.computed(lambda: [author.get(), list(words.get())], name="summary", **options)


@dataclass(eq=False)
class Chain:
    """What is left of one send: the words of its pending event, or none."""

    stream: int
    words: list


class Model:
    def __init__(self):
        self.words = []
        self.banned = {}
        self.queue = []
        self.mine = []
        # Everything that the client may show, in order.
        self.views = [[]]

    def handle(self, chain, words):
        """Append the first word, and return what is sent onward."""
        ban = self.banned.get(chain[0])
        if ban != "dropped":
            words.append(chain[0])
        return [] if ban else chain[1:]

    def serve(self, stream):
        for chain in [each for each in self.queue if each.stream == stream]:
            chain.words = self.handle(chain.words, self.words)
            chain.stream = (stream + 1) % STREAMS
            self.queue.remove(chain)
            self.queue += [chain] if chain.words else []

    def note_view(self):
        view = list(self.words)
        for chain in self.mine:
            rest = chain.words
            while rest:
                rest = self.handle(rest, view)
        self.views.append(view)


class World:
    def __init__(self, seed, open_client, open_runtime):
        self.random = random.Random(seed)
        self.model = Model()
        self.names = (f"w{number}" for number in count())
        self.servers = [App(open_runtime(), [number]) for number in range(STREAMS)]
        self.other = App(open_runtime(serve=False), [])
        self.client = App(open_client(), range(STREAMS))
        self.sent = []
        # The model's side of the client's next commit.
        self.committing = None
        # A stream that stands still: a child can be echoed only if its parent was.
        self.frozen = None
        self.racing = True

    def interpose(self, monkeypatch):
        backend = self.client.rt.host.backend
        load, commit = backend.load, backend.commit

        def race():
            if self.racing and self.random.random() < 0.15:
                self.move_elsewhere()

        def racing_load(queries):
            race()
            return load(queries)

        def racing_commit(draft):
            race()
            sequence = commit(draft)
            if any(name == "words" or name.startswith("$events") for name, _, _ in draft.writes):
                self.committing()
                self.model.note_view()
            return sequence

        monkeypatch.setattr(backend, "load", racing_load)
        monkeypatch.setattr(backend, "commit", racing_commit)

    def new_chain(self):
        words = [next(self.names) for _ in range(self.random.choice([1, 1, 2, 4]))]
        return Chain(self.random.randrange(STREAMS), words)

    def move_elsewhere(self):
        model, draw = self.model, self.random.random()
        if draw < 0.55:
            stream = self.random.randrange(STREAMS)
            if stream != self.frozen:
                self.servers[stream].rt.idle()
                model.serve(stream)
        elif draw < 0.7:
            chain = self.new_chain()
            self.other.send(chain.stream, chain.words)
            model.queue.append(chain)
        elif draw < 0.8:
            self.other.words.append(word := next(self.names))
            model.words.append(word)
        elif model.queue:
            word = self.random.choice(self.random.choice(model.queue).words)
            ban = model.banned.setdefault(word, self.random.choice(["dropped", "childless"]))
            self.other.banned[word].set(ban)
        model.note_view()

    def send(self):
        chain, model = self.new_chain(), self.model
        self.committing = lambda: (model.queue.append(chain), model.mine.append(chain))
        self.frozen = chain.stream if len(chain.words) > 1 else None
        self.sent.append((self.client.send(chain.stream, chain.words), chain))
        self.frozen = None

    def cancel(self):
        if self.sent:
            intent, chain = self.random.choice(self.sent[-3:])
            self.committing = lambda: (self.model.queue.remove(chain), chain.words.clear())
            intent.cancel()

    def write(self):
        word = next(self.names)
        self.committing = lambda: self.model.words.append(word)
        self.client.words.update(lambda words: [*words, word])

    def look(self):
        self.racing = False
        assert self.client.words.get() == self.model.views[-1]
        self.racing = True

    def step(self):
        idle, elsewhere = self.client.rt.idle, self.move_elsewhere
        moves = {self.send: 6, elsewhere: 7, self.cancel: 1, self.write: 1, self.look: 2, idle: 1}
        self.random.choices(list(moves), list(moves.values()))[0]()


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_the_client_shows_confirmed_state_plus_its_pending_intents(
    seed, open_client, open_runtime, stored_bytes, monkeypatch
):
    world = World(seed, open_client, open_runtime)
    client, model = world.client, world.model
    summary, copy = derive(client.rt, publish=seed % 2 == 0), client.rt.cell("copy")
    client.rt.computed(lambda: copy.set(summary.get()), name="copier", envelopes=[copy])
    shown = []
    # Without `times` loaded whole, each echo has a row to load, and the store can move under it.
    times = client.times.get if seed % 3 == 0 else dict
    client.rt.effect(lambda: shown.append((client.words.get(), summary.get(), times())))
    world.interpose(monkeypatch)

    for number in range(60):
        world.step()
        if number % 20 == 19:  # a newcomer resumes from whatever the client has stored
            with open_runtime() as newcomer:
                author, words = derive(newcomer).get()
                assert (words, author != GUESS) == (model.words, True)

    world.racing = False
    while model.queue:
        stream = model.queue[0].stream
        world.servers[stream].rt.idle()
        model.serve(stream)
        model.note_view()
        world.look()
        world.racing = False
    client.rt.idle()

    position = 0
    for words, (_, derived), counts in shown:
        assert words in model.views[position:], "a view that never was, or a step back"
        position = model.views.index(words, position)
        assert derived == words and set(counts.values()) <= {1} and set(counts) <= set(words)
    assert shown[-1][0] == world.other.words.get() == world.other.rt.cell("copy").get()[1]
    assert shown[-1][0] == model.words
    assert client.rt.stats()["overlay_entries"] == 0
    assert GUESS.encode() not in stored_bytes()
