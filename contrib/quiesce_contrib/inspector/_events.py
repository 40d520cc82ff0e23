"""Pending and failed events."""

from typing import Any, Final

from quiesce import Runtime
from quiesce.plugin import Event
from quiesce_contrib.inspector._secrecy import has_labels, is_public, labels_are_ignored
from quiesce_contrib.inspector._text import clip, show_briefly

_MOST_EVENTS: Final = 100


def events(runtime: Runtime) -> dict[str, Any]:
    """The pending events that have waited longest, and the latest that errored or were dropped."""
    desk = runtime.host.events
    found = [event for name in desk.streams() for event in desk.entries(name, finished=True)]
    found.sort(key=lambda event: event.sent)
    pending = [event for event in found if event.status == "pending"]
    failed = [event for event in reversed(found) if event.status in ("errored", "dropped")]
    labelled, ignored = has_labels(runtime), labels_are_ignored(runtime)

    def first(chosen: list[Event]) -> dict[str, Any]:
        items = [
            _row(event, withheld=ignored or (labelled and not is_public(runtime, event)))
            for event in chosen[:_MOST_EVENTS]
        ]
        return {"items": items, "count": len(chosen)}

    return {"now": runtime.host.clock.now(), "pending": first(pending), "failed": first(failed)}


def _row(event: Event, withheld: bool) -> dict[str, Any]:
    row = {name: getattr(event, name) for name in ("stream", "status", "sent", "due", "tries")}
    if withheld:  # its id too, which its sender may have made from the data
        return {**row, "withheld": True}
    reason = event.reason and clip(event.reason)
    return {**row, "id": clip(event.id), "payload": show_briefly(event.payload), "reason": reason}
