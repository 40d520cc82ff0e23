"""The routes. All of them only look."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Final

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from quiesce import MissingError, QuiesceError, Runtime
from quiesce_contrib.inspector._events import events
from quiesce_contrib.inspector._graph import graph
from quiesce_contrib.inspector._guard import Guard
from quiesce_contrib.inspector._node import node
from quiesce_contrib.inspector._timings import timings_of
from quiesce_plugins.spans import pipelines

_PAGE: Final = Path(__file__).parent / "page"


def application(runtime: Runtime, names: Iterable[str]) -> ASGIApp:
    timings = timings_of(runtime)
    settings = runtime.host.settings
    routes = [
        _route("/api/runtime", lambda: {"store": settings["store"], "space": settings["space"]}),
        _route("/api/graph", lambda: graph(runtime, timings)),
        _route("/api/nodes/{serial:int}", lambda serial: node(runtime, timings, serial)),
        _route("/api/events", lambda: events(runtime)),
        _route("/api/spans", lambda: [each.status() for each in pipelines(runtime)]),
        Mount("/", StaticFiles(directory=_PAGE, html=True)),
    ]
    return Guard(Starlette(routes=routes), names)


def _route(path: str, look: Callable[..., Any]) -> Route:
    def respond(request: Request) -> Response:  # on a worker thread, since it waits for runs
        try:
            status, body = 200, look(**request.path_params)
        except QuiesceError as error:
            status, body = 404 if isinstance(error, MissingError) else 503, {"error": str(error)}
        # As ASCII, since an exception's message may hold lone surrogates.
        text = json.dumps(body, separators=(",", ":"))
        return Response(text, status, media_type="application/json")

    return Route(path, respond)
