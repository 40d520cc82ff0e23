"""The default watcher: a raw subscription, so its cost follows the outstanding intents."""

from collections.abc import Callable
from functools import partial

from quiesce.plugin import Change, Host, Watcher


class ListenerWatcher(Watcher):
    def __init__(self, host: Host, settle: Callable[[str, str], None]) -> None:
        super().__init__(host, settle)
        self._outstanding: dict[str, set[str]] = {}
        self._unsubscribe: dict[str, Callable[[], None]] = {}
        # The outstanding intents whose entries have changed since the last check.
        self._touched: dict[tuple[str, str], None] = {}

    def watch(self, stream: str, id: str) -> None:
        if stream not in self._outstanding:
            document = self.host.events.document(stream)
            subscription = self.host.subscribe(document, partial(self._changed, stream))
            self._unsubscribe[stream] = subscription.cancel
        self._outstanding.setdefault(stream, set()).add(id)

    def unwatch(self, stream: str, id: str) -> None:
        ids = self._outstanding[stream]
        ids.discard(id)
        if not ids:
            del self._outstanding[stream]
            self._unsubscribe.pop(stream)()

    def close(self) -> None:
        self._outstanding.clear()
        self._touched.clear()
        while self._unsubscribe:
            self._unsubscribe.popitem()[1]()

    def _changed(self, stream: str, changes: list[Change]) -> None:
        ids = self._outstanding[stream]
        reloaded = any(change.key is None for change in changes)
        touched = list(ids) if reloaded else [each.key for each in changes if each.key in ids]
        if touched and not self._touched:
            self.host.defer(self._check)
        self._touched.update(dict.fromkeys((stream, id) for id in touched if id is not None))

    def _check(self) -> None:
        touched, self._touched = self._touched, {}
        self.host.counters["intent_checks"] += 1
        self.host.counters["intent_visits"] += len(touched)
        for stream, id in touched:
            self.settle(stream, id)
