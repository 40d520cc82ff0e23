import os
from contextlib import ExitStack

import pytest
from tests.backends.proxy import Proxy

from quiesce.backend import Commit, Cursor


@pytest.fixture
def closing():
    """Closes what it is given at the end of the test."""
    with ExitStack() as stack:

        def close_later(thing):
            stack.callback(thing.close)
            return thing

        yield close_later


@pytest.fixture
def put():
    """Commits some writes to a backend, and gives the new cursor."""

    def put(backend, *writes):
        token = os.urandom(12)
        return Cursor(backend.commit(Commit(token, backend.load(()).cursor, writes)), token)

    return put


@pytest.fixture
def proxy(redis_server, closing):
    return closing(Proxy(redis_server.port))
