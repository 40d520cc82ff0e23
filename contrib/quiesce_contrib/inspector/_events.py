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

    def row(event: Event) -> dict[str, Any]:
        shown = {
            name: getattr(event, name) for name in ("stream", "status", "sent", "due", "tries")
        }
        if ignored or (labelled and not is_public(runtime, event)):
            return {**shown, "withheld": True}  # its id too, which may be made from the data
        reason = event.reason and clip(event.reason)
        # A task reads outside transactions, so its error may quote data and not have its label.
        if reason and labelled and not desk.handles(event.stream):
            reason = "The reason is withheld: it may quote labelled data."
        payload = show_briefly(event.payload)
        return {**shown, "id": clip(event.id), "payload": payload, "reason": reason}

    def first(chosen: list[Event]) -> dict[str, Any]:
        return {"items": [row(event) for event in chosen[:_MOST_EVENTS]], "count": len(chosen)}

    return {"now": runtime.host.clock.now(), "pending": first(pending), "failed": first(failed)}
