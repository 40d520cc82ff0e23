"""What labels keep off the page. Ask after reading, so that a label put on meanwhile counts."""

from quiesce import Runtime
from quiesce.plugin import Event
from quiesce_plugins.cfc import labels


def has_labels(runtime: Runtime) -> bool:
    return runtime.host.cell("$space")["cfc"].exists()


def labels_are_ignored(runtime: Runtime) -> bool:
    """If so, what is made from labelled data here has no label, and anything may be that."""
    return runtime.host.settings.get("cfc") == "off" and has_labels(runtime)


def is_public(runtime: Runtime, event: Event) -> bool:
    desk = runtime.host.events
    entry = runtime.host.cell(desk.document(event.stream))[event.id]
    # One that was compacted since it was read may have taken its label with it.
    return not labels(entry) and desk.get(event.stream, event.id) is not None
