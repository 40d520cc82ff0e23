"""The variables that descriptions were made from, to notice when the program assigns to one."""

import operator
from contextlib import suppress
from typing import Any

_LARGEST_WATCHED = 64


class Bindings:
    def __init__(self) -> None:
        self._known: set[tuple[int, Any]] = set()
        # In step with each other, so that `hold` needs no Python loop.
        self._scopes: list[dict[Any, Any]] = []
        self._names: list[Any] = []
        self._values: list[Any] = []
        self._tables: list[dict[Any, Any]] = []
        self._sizes: list[int] = []

    def watch(self, scope: dict[str, Any], name: str) -> None:
        """A global and, if it is a small dict or an object such as settings, what is in that."""
        if not self._add(scope, name):
            return
        value = scope.get(name)
        if type(value) is not dict and type(value).__dictoffset__ and not callable(value):
            with suppress(AttributeError):
                value = object.__getattribute__(value, "__dict__")
        if type(value) is dict and "__name__" not in value and len(value) <= _LARGEST_WATCHED:
            self._tables.append(value)
            self._sizes.append(len(value))
            for key in list(value):
                self._add(value, key)

    def _add(self, scope: dict[Any, Any], name: Any) -> bool:
        if (id(scope), name) in self._known:
            return False
        self._known.add((id(scope), name))
        self._scopes.append(scope)
        self._names.append(name)
        self._values.append(scope.get(name))
        return True

    def hold(self) -> bool:
        """Whether each still has the very object that it had."""
        if not all(map(operator.is_, map(dict.get, self._scopes, self._names), self._values)):
            return False
        return not self._tables or list(map(len, self._tables)) == self._sizes
