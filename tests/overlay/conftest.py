import pytest


@pytest.fixture(params=["listener", "sink"])
def watcher(request):
    return request.param


@pytest.fixture
def open_client(open_runtime, watcher):
    def open_client(*store, **settings):
        settings = {"serve": False, "overlay": True, "intent_watcher": watcher, **settings}
        return open_runtime(*store, **settings)

    return open_client


@pytest.fixture
def stored_bytes(open_runtime):
    """Gives every key and value that has been committed during the test, run together."""
    backend = open_runtime().host.backend
    cursor = backend.load(()).cursor

    def stored_bytes():
        writes = [write for record in backend.changes(cursor) for write in record.writes]
        return b"\n".join(f"{name} {key} ".encode() + (data or b"") for name, key, data in writes)

    return stored_bytes
