"""Values and errors as text of bounded length, at a cost that does not grow with the value."""

import json
import traceback
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final

from quiesce import Cell

_MOST_LINES: Final = 200
_MOST_BRIEF_LINES: Final = 24
_LONGEST_LINE: Final = 500
_LONGEST_ERROR: Final = 2000


def clip(text: str, length: int = _LONGEST_LINE) -> str:
    return text if len(text) <= length else text[:length] + "…"


def show_value(value: Any) -> str:
    lines = list(islice(_lines(value, ""), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = f"… cut short. Items at the top level: {len(value):,}"
    return "\n".join(lines)


def show_briefly(value: Any) -> str:
    lines = [line.lstrip() for line in islice(_lines(value, ""), _MOST_BRIEF_LINES + 1)]
    if len(lines) > _MOST_BRIEF_LINES:
        lines[-1] = "…"
    return clip("".join(line + " " * line.endswith(",") for line in lines))


def show_error(error: BaseException) -> str:
    return clip("".join(traceback.format_exception_only(error)).strip(), _LONGEST_ERROR)


def _lines(value: Any, indent: str, before: str = "", after: str = "") -> Iterator[str]:
    if not isinstance(value, dict | list) or not value:
        yield indent + before + _scalar(value) + after
        return
    keyed = isinstance(value, dict)
    yield indent + before + ("{" if keyed else "[")
    for position, each in enumerate(value, 1):
        item, key = (value[each], _scalar(each) + ": ") if keyed else (each, "")
        yield from _lines(item, indent + "  ", key, "," if position < len(value) else "")
    yield indent + ("}" if keyed else "]") + after


def _scalar(value: Any) -> str:
    if isinstance(value, Cell):  # following it could demand a node, or reach a label
        return clip(f"<link to {value.address}>")
    if isinstance(value, bytes):
        return clip(repr(value[:_LONGEST_LINE]))
    short = value[:_LONGEST_LINE] if isinstance(value, str) else value
    return clip(json.dumps(short, ensure_ascii=False))
