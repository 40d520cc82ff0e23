"""All that the page says of one node."""

from typing import Any, Final

from quiesce import MissingError, Runtime
from quiesce.plugin import ABSENT
from quiesce_contrib.inspector._graph import declassified, state
from quiesce_contrib.inspector._secrecy import labels_are_ignored
from quiesce_contrib.inspector._text import clip, show_error, show_value
from quiesce_contrib.inspector._timings import Timings

_MOST_ITEMS: Final = 100


def node(runtime: Runtime, timings: Timings, serial: int) -> dict[str, Any]:
    host = runtime.host
    handle = next((each for each in host.nodes() if each.serial == serial), None)
    if handle is None:
        raise MissingError("This node has ended.")
    seen = host.peek(handle)
    value, error, withheld = seen["value"], seen["error"], seen["withheld"]
    if (value is not ABSENT or error is not None) and labels_are_ignored(runtime):
        value, error, withheld = ABSENT, None, "untracked"
    timing = timings.by_node.get(serial)
    return {
        **{name: seen[name] for name in ("id", "name", "kind", "status", "piece", "parent")},
        "resume": seen["resume"],
        "state": state(seen),
        "options": [clip(f"{name}={each!r}") for name, each in seen["options"].items()],
        "declassifies": declassified(seen),
        "value": None if value is ABSENT else show_value(value),
        "error": None if error is None else show_error(error),
        "withheld": withheld,
        "timing": timing and timing._asdict(),
        "now": host.clock.now(),
        **{name: _first(seen[name]) for name in ("reads", "writes", "why")},
    }


def _first(items: list[Any]) -> dict[str, Any]:
    return {"items": items[:_MOST_ITEMS], "count": len(items)}
