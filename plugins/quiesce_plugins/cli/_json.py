"""Values as JSON and back. What JSON lacks is an object with one key, a tag."""

import base64
import json
import math
from collections import Counter
from typing import Any, Final

from quiesce import Cell, InvalidValueError, Runtime
from quiesce.plugin import RESULTS

_FORMS: Final = {
    "$bytes": "text in base64",
    "$link": "a list: a document id, then keys",
    "$float": '"nan", "inf" or "-inf"',
    "$dict": "an object",  # a user's own dict, which would otherwise be taken for a tag
}


def to_json(value: Any) -> Any:
    if isinstance(value, dict):
        items = {key: to_json(item) for key, item in value.items()}
        return {"$dict": items} if _is_tag(items) else items
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, Cell):
        return {"$link": [value.address.document, *value.address.path]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    return value


def parse_argument(text: str) -> Any:
    try:
        return STRICT.decode(text)
    except json.JSONDecodeError as error:
        raise InvalidValueError(
            f"{text[:40]!r} is not JSON: {error}. Text needs double quotes, which the shell must "
            """leave alone: '"tea"'."""
        ) from None
    except (ValueError, RecursionError) as error:
        raise InvalidValueError(f"That JSON cannot be stored: {error}.") from None


def from_json(value: Any, runtime: Runtime, depth: int = 0) -> Any:
    if depth > 200 or not isinstance(value, dict | list):  # deeper, the runtime refuses it
        return value
    if isinstance(value, list):
        return [from_json(item, runtime, depth + 1) for item in value]
    if _is_tag(value):
        [(tag, content)] = value.items()
        if tag != "$dict" or not isinstance(content, dict):
            return _untag(tag, content, runtime)
        value = content
    return {key: from_json(item, runtime, depth + 1) for key, item in value.items()}


def _is_tag(value: dict[str, Any]) -> bool:
    return len(value) == 1 and next(iter(value)) in _FORMS


def _untag(tag: str, content: Any, runtime: Runtime) -> Any:
    match tag, content:
        case "$float", "nan" | "inf" | "-inf":
            return float(content)
        case "$link", [str(document), *path]:
            if document == RESULTS and path:
                cell = runtime.result(path.pop(0))
            else:
                cell = runtime.cell(document)
            for key in path:
                cell = cell[key]
            return cell
        case "$bytes", str():
            try:
                return base64.b64decode(content, validate=True)
            except ValueError:
                pass
    raise InvalidValueError(
        f'"{tag}" takes {_FORMS[tag]}. For a dict with that key, write {{"$dict": {{...}}}}.'
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    items = dict(pairs)
    if len(items) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice")
    return items


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"the number {text} is too large")
    return number


STRICT: Final = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite)
"""Raises ValueError where `json.loads` would silently lose part of the text."""
