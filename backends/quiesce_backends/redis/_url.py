"""What a Redis URL says. No message here quotes a part that could be a password."""

import os
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Final, Literal
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import msgspec
from redis.connection import AbstractConnection, Connection, SSLConnection
from redis.connection import UnixDomainSocketConnection as UnixConnection

from quiesce import ConfigError
from quiesce_backends._options import LogOptions, parse_options

Node = tuple[str, int]
"""A host and a port, or the path of a unix socket and 0."""

_DEFAULT_PORT: Final = 6379
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]


class _Options(LogOptions, frozen=True):
    """Those that redis-py's own URLs have keep their names."""

    db: Annotated[int, msgspec.Meta(ge=0)] = 0
    username: str | None = None
    password: str | None = None
    socket_timeout: _Seconds = 10
    socket_connect_timeout: _Seconds = 5
    ssl: bool = False
    ssl_ca_certs: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_cert_reqs: Literal["required", "optional", "none"] | None = None
    ssl_check_hostname: bool | None = None


def _malformed(url: str, cause: str) -> ConfigError:
    scheme = url.partition(":")[0]
    place = "/path/to/socket?db=0" if scheme == "redis+unix" else "host:port/0"
    return ConfigError(
        f"The store's {scheme}:// URL {cause}. Write {scheme}://[user:password@]{place}, "
        "and percent-encode any of @ / ? # [ ] % & + in the password."
    )


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise _malformed(url, "cannot be parsed") from None
    rest = parts.query if parts.scheme == "redis+unix" else parts.path + parts.query
    if "#" in url or "@" in rest:
        raise _malformed(url, "has a stray @ or #")
    return parts


def _node(url: str, place: str) -> Node:
    try:
        parts = urlsplit(f"//{place}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        raise _malformed(url, "has a bad host or port") from None
    if not host:
        raise _malformed(url, "has no host")
    return host, _DEFAULT_PORT if port is None else port


def _check_files(tls: dict[str, Any], store: str) -> None:
    for option in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if option in tls and not os.path.isfile(tls[option]):
            raise ConfigError(f"The store {store} has {option}={tls[option]!r}, which is no file.")
    if "ssl_keyfile" in tls and "ssl_certfile" not in tls:
        raise ConfigError(f"The store {store} has ssl_keyfile, so it needs ssl_certfile too.")


class RedisUrl:
    def __init__(self, url: str) -> None:
        parts = _split(url)
        places = parts.netloc.rpartition("@")[2]
        if not all("=" in pair for pair in parts.query.split("&") if pair):
            raise _malformed(url, "has an option with no value")
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        self.cluster = parts.scheme == "redis+cluster"
        self._unix = parts.scheme == "redis+unix"
        if self._unix:
            if places or not parts.path:
                raise _malformed(url, "has no absolute path")
            self.nodes = [(unquote(parts.path), 0)]
        else:
            self.nodes = [_node(url, place) for place in places.split(",")]
            if len(self.nodes) > 1 and not self.cluster:
                raise _malformed(url, "has several hosts, which only redis+cluster:// takes")
            if database := parts.path.strip("/"):
                if not database.isdecimal():
                    raise _malformed(url, "has a path that is not a database number")
                if query.setdefault("db", database) != database:
                    raise _malformed(url, "names two databases")
        self.name = f"{parts.scheme}://{places}{parts.path}"
        self.options = options = parse_options(query, _Options, self.name)
        if self.cluster and options.db:
            raise ConfigError(f"The store {self.name} is a cluster, which has only database 0.")
        self._settings: dict[str, Any] = {
            "db": options.db,
            "username": unquote(parts.username or "") or options.username,
            "password": unquote(parts.password or "") or options.password,
            "socket_timeout": options.socket_timeout,
            "socket_connect_timeout": options.socket_connect_timeout,
            "protocol": 2,
            "driver_info": None,
        }
        self._connect: Callable[..., AbstractConnection] = Connection
        tls = {name: getattr(options, name) for name in query if name.startswith("ssl_")}
        if not self._unix and (parts.scheme == "rediss" or options.ssl):
            _check_files(tls, self.name)
            self._connect = partial(SSLConnection, **tls)
        elif tls or options.ssl:
            raise ConfigError(
                f"The store {self.name} has TLS options and would not use TLS. "
                "Write rediss://, or add ssl=true for a cluster."
            )

    def connection(self, node: Node) -> AbstractConnection:
        """A connection that is not yet open, and never sends a command again by itself."""
        host, port = node
        if self._unix:
            return UnixConnection(path=host, **self._settings)  # type: ignore[abstract, no-untyped-call]
        return self._connect(host=host, port=port, **self._settings)
