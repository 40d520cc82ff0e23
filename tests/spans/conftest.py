import pytest

from quiesce_plugins.spans import Pipeline


@pytest.fixture
def pipe(rt):
    return Pipeline(rt, "p")


@pytest.fixture
def raw(pipe):
    return pipe.source("raw")
