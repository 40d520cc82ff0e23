"""Keeping other sites' pages, in the user's own browser, from reading this one."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Final

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quiesce import ConfigError

_HOST: Final = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?", re.ASCII)
_HEADERS: Final = {
    # With trusted types required and no policy, the browser refuses to parse any text as markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, names: Iterable[str]) -> None:
        self._app = app
        self._names = {"localhost"}
        for given in names:
            name = given if _is_address(given) else _host_name(given)
            if name is None:
                raise ConfigError(f"{given!r} is not a host name. Give one like dev.example.org.")
            self._names.add(name)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Headers(scope=scope), scope["path"])
        app = self._app if refusal is None else PlainTextResponse(refusal, 403)
        await app(scope, receive, send_guarded)

    def _refusal(self, headers: Headers, path: str) -> str | None:
        host = headers.get("host", "").lower()
        name = _host_name(host)
        # Another site can point a name of its own at this machine, but cannot pass for an address.
        if name is None or not (name in self._names or _is_address(name)):
            return "The inspector does not answer to this name. Add it with --allow-host."
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return "The inspector does not answer other sites."
        # A link from elsewhere may lead to the page itself, which holds no data.
        if path != "/" and headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return "The inspector does not answer other sites."
        return None


def _host_name(host: str) -> str | None:
    """Without its port, which a tunnel may have changed."""
    match = _HOST.fullmatch(host.lower())
    return None if match is None else match["ipv6"] or match["name"]


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
