"""Listening, and serving the page on a thread of its own.

Every runtime imports this package for its plugin, so the web libraries are imported only on use.
"""

import ipaddress
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Final

from quiesce import ConfigError, Runtime

LOOPBACK: Final = "127.0.0.1"
PORT: Final = 7843


@contextmanager
def serve(
    runtime: Runtime, host: str = LOOPBACK, port: int = PORT, *, allow_hosts: Iterable[str] = ()
) -> Iterator[str]:
    """Serve a runtime's page for the length of the block, and give its URL. Port 0 is any port.

    The page answers to `localhost`, to IP addresses, to `host` and to the names in `allow_hosts`.
    """
    if isinstance(allow_hosts, str):
        raise ConfigError(f"allow_hosts= takes a list of names, as in [{allow_hosts!r}].")
    with listen(host, port) as listener, serve_on(listener, runtime, [host, *allow_hosts]) as url:
        yield url


def listen(host: str, port: int) -> socket.socket:
    missing = [name for name in ("starlette", "uvicorn") if find_spec(name) is None]
    if missing:
        raise ConfigError(
            f"The inspector needs {' and '.join(missing)}. Install quiesce with its `inspect` "
            f"extra, or run: pip install {' '.join(missing)}"
        )
    if not host.strip():  # as from a shell variable that is not set: it would mean every address
        raise ConfigError("The inspector's host is empty. Give an address, or leave it out.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise ConfigError(
            f"The inspector cannot listen on {host}, port {port}: {error}. "
            "Choose another host or port; port 0 takes any that is free."
        ) from None


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


@contextmanager
def serve_on(listener: socket.socket, runtime: Runtime, names: Iterable[str]) -> Iterator[str]:
    import uvicorn

    from quiesce_contrib.inspector._web import application

    config = uvicorn.Config(
        application(runtime, names),
        lifespan="off",
        ws="none",
        log_config=None,  # logging is the application's to set up
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    url = _url(listener)
    thread = threading.Thread(
        target=server.run, args=([listener],), name="quiesce-inspector", daemon=True
    )
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
