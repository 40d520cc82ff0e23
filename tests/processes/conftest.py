from contextlib import ExitStack

import pytest
from tests.processes.children import Child


@pytest.fixture
def spawn():
    """Starts a `Child`, which is killed at the end of the test."""
    with ExitStack() as children:

        def spawn(work, url, *arguments):
            child = Child(work, url, *arguments)
            children.callback(child.kill)
            return child

        yield spawn


@pytest.fixture
def elsewhere(spawn):
    """Does some work in a new process, and gives its result."""
    return lambda work, url, *arguments: spawn(work, url, *arguments).receive()
