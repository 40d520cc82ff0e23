"""The shipped contract, on each built-in backend. Redis's other forms are in test_redis.py."""

import pytest

from quiesce.testing import BackendContract


class TestStore(BackendContract):
    @pytest.fixture
    def url(self, store):
        return store

    @pytest.fixture
    def short_log_url(self, url):
        return f"{url}?log_commits=40"
