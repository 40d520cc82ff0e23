"""The options in a store URL's query."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec

from quiesce import ConfigError

Positive = Annotated[int, msgspec.Meta(gt=0)]


class LogOptions(msgspec.Struct, frozen=True):
    """The bounds of the log. The latest commit is kept whatever its size."""

    log_commits: Positive = 10_000
    log_bytes: Positive = 32 * 2**20


Options = TypeVar("Options", bound=LogOptions)


def parse_options(query: Mapping[str, str], kind: type[Options], store: str) -> Options:
    known = kind.__struct_fields__
    for name in query:
        if name not in known:
            raise ConfigError(
                f"The store {store} has no option {name!r}. Use one of: {', '.join(sorted(known))}."
            )
    try:
        return msgspec.convert(query, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"The store {store} has a bad option: {error}.") from None
