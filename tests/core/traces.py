"""Nodes that note their runs, so that a test can say exactly what ran."""

import logging


class Trace:
    def __init__(self, piece):
        self.piece = piece
        self.runs = []

    def computed(self, name, fn, **options):
        return self.piece.computed(self._noting(name, fn), name=name, **options)

    def effect(self, name, fn, **options):
        return self.piece.effect(self._noting(name, fn), name=name, **options)

    def take(self):
        """The names of the nodes that started since the last call, in order."""
        runs, self.runs = self.runs, []
        return runs

    def _noting(self, name, fn):
        def run():
            self.runs.append(name)
            return fn()

        return run


def watch(cell, **options):
    """A list that gains each value that a sink on the cell is handed."""
    seen = []
    cell.sink(seen.append, **options)
    return seen


def logged(caplog, level=logging.WARNING):
    return [r.getMessage() for r in caplog.records if r.name == "quiesce" and r.levelno >= level]


def node(rt, name):
    (found,) = [each for each in rt.graph() if each["name"] == name]
    return found
