"""Which events the overlay shows, and in what order."""

from collections import deque
from typing import Any, Final

from quiesce import Intent, hookimpl
from quiesce.plugin import Event, Host

Key = tuple[str, str]

# For one stored event. Handlers may send without end.
_MOST_DESCENDANTS: Final = 1000
_COUNTER: Final = "overlay_entries"


class Echoes:
    """The pending events of one runtime. Every method is called under its lock."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # The stored events, in the order they are echoed. Each has the descendants that its last
        # echo would send, which are the events to look for once it has been marked.
        self._stored: dict[Key, list[Key]] = {}
        # Those events and their descendants, so that an id which is sent twice is echoed once.
        self._shown: set[Key] = set()
        host.counters[_COUNTER] = 0

    @hookimpl
    def quiesce_intent_tracked(self, intent: Intent[Any]) -> None:
        key = intent.stream, intent.id
        event = self._pending(key)
        if event is None or key in self._stored:
            return
        self._stored[key] = []
        if key in self._shown:
            self._host.drop_overlay()  # an echo had sent this id, and no longer will
        else:
            self._shown.add(key)
            self._stored[key] = self._echo(event) or []
            self._host.counters[_COUNTER] = len(self._shown)

    @hookimpl
    def quiesce_intent_settled(self, intent: Intent[Any]) -> None:
        """Its mark has outdated the overlay already, since every echo reads its own entry."""
        key = intent.stream, intent.id
        if key in self._stored and intent.status != "consequenced":
            del self._stored[key]  # so that a retry goes behind the others

    def rebuild(self) -> None:
        """Echo what is still pending, into an empty overlay.

        This looks at the marks itself, since a watcher may report one after effects have run.
        """
        events: dict[Key, Event] = {}
        for key, descendants in self._stored.items():
            if (event := self._pending(key)) is not None:
                events[key] = event
                continue
            for child in descendants:
                if child not in self._stored and (event := self._pending(child)) is not None:
                    events[child] = event
        self._shown = set(events)
        stored: dict[Key, list[Key]] = {}
        for key, event in events.items():
            echoed = self._echo(event)
            if echoed is None:
                return  # the store moved during a load, so this is called again
            stored[key] = echoed
        self._stored = stored
        self._host.counters[_COUNTER] = len(self._shown)

    def _pending(self, key: Key) -> Event | None:
        """A stored event, if it should have an echo."""
        events = self._host.events
        event = events.get(*key) if events.handles(key[0]) else None
        return event if event is not None and self._wanted(event) else None

    def _wanted(self, event: Event) -> bool:
        undelayed = event.status == "pending" and event.due is None
        return undelayed and self._host.events.handles(event.stream)

    def _echo(self, stored: Event) -> list[Key] | None:
        """Echo an event and its descendants, and return those: None if the overlay is outdated."""
        descendants: list[Key] = []
        queue = deque([stored])
        while queue:
            sent = self._host.events.echo(queue.popleft())
            if sent is None:
                return None
            for child in filter(self._wanted, sent):
                key = child.stream, child.id
                if key not in self._shown and len(descendants) < _MOST_DESCENDANTS:
                    self._shown.add(key)
                    descendants.append(key)
                    queue.append(child)
        return descendants
