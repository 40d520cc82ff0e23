"""A store on Redis 7+ or Valkey, for any number of machines."""

from quiesce_backends.redis._backend import RedisBackend

__all__ = ["RedisBackend"]
