"""Contextual flow control: labels that follow data into everything derived from it."""

from quiesce_plugins.cfc._ceilings import FlowError
from quiesce_plugins.cfc._clauses import any_of
from quiesce_plugins.cfc._labelling import label, labels

__all__ = ["FlowError", "any_of", "label", "labels"]
