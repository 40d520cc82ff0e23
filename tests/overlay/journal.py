"""An application that a client and a server both run."""

import quiesce


class Journal:
    """`add` appends a word. "a>b" appends "a" and sends "b". The cell `banned` refuses a word."""

    def __init__(self, rt):
        self.rt = rt
        self.words = rt.cell("words", default=[])
        self.banned = rt.cell("banned", default={})
        self.calls = []
        self.add = rt.handler(self._add, name="add")

    def _add(self, text):
        word, _, rest = text.partition(">")
        self.calls.append(word)
        self.words.append(word)
        ban = self.banned[word].get(None)
        if rest and ban != "childless":
            self.add.send(rest)
        if ban == "errored":
            raise ValueError(word)
        if ban == "dropped":
            raise quiesce.Drop(word)
        return len(self.words.get())

    def watch(self):
        """The list of what an effect sees, each as one string."""
        seen = []
        self.words.sink(lambda words: seen.append("".join(words)))
        return seen

    @property
    def entries(self):
        self.rt.idle()
        return self.rt.stats()["overlay_entries"]
