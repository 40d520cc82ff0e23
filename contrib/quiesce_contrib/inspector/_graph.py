"""The whole graph, in few enough bytes to send again and again."""

import re
from typing import Any, Final

from quiesce import Runtime
from quiesce_contrib.inspector._timings import Timings

_STEPS: Final = re.compile(r'(\[("([^"\\]|\\.)*"|-?\d+)\])+$')


def graph(runtime: Runtime, timings: Timings) -> dict[str, Any]:
    """Boxes, and arrows between their ids. A document is one box, whose id is text."""
    nodes = runtime.graph()
    computations = {each["name"]: each["id"] for each in nodes if each["kind"] == "computation"}
    boxes = [_box(each, timings) for each in nodes]
    documents: dict[str, str] = {}

    def document(address: str) -> str:
        name = _STEPS.sub("", address)
        return documents.setdefault(name, f"data:{name}")

    arrows: dict[tuple[int | str, int | str], None] = {}
    for each in nodes:
        inputs = computations.keys() & each["inputs"]
        for address in each["reads"]:
            name = address if address in inputs else _STEPS.sub("", address)
            arrows[computations[name] if name in inputs else document(address), each["id"]] = None
        for address in each["writes"]:
            arrows[each["id"], document(address)] = None
    boxes += [
        {"id": id, "name": name, "kind": "document", "state": "data"}
        for name, id in documents.items()
    ]
    return {"boxes": boxes, "arrows": list(arrows)}


def _box(node: dict[str, Any], timings: Timings) -> dict[str, Any]:
    box = {name: node[name] for name in ("id", "name", "kind")}
    box["state"] = state(node)
    if tags := declassified(node):
        box["declassifies"] = tags
    if timing := timings.by_node.get(node["id"]):
        box["seconds"] = round(timing.total, 6)
    return box


def state(node: dict[str, Any]) -> str:
    if node["status"] in ("failed", "gated"):
        return str(node["status"])
    return "live" if node["live"] else "dormant"


def declassified(node: dict[str, Any]) -> list[str]:
    return sorted(map(str, node["options"].get("declassify") or ()))
