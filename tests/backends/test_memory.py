from quiesce.backend import START, Query
from quiesce_backends.memory import MemoryBackend


def test_a_store_with_no_name_is_private(put):
    first, second = MemoryBackend("memory://", "s"), MemoryBackend("memory://", "s")
    cursor = put(first, ("a", "x", b"1"))
    assert first.private
    assert not first.changes(cursor)
    assert first.load([Query("a")]).documents[0].entries == {"x": (1, b"1")}
    assert second.load(()).cursor == START


def test_a_store_is_shared_by_name_alone(put):
    writer = MemoryBackend("memory://by-name", "s")
    cursor = put(writer, ("a", "x", b"1"))
    assert not writer.private
    assert MemoryBackend("memory://by-name?log_commits=5", "s").load(()).cursor == cursor
    assert MemoryBackend("memory://by-another-name", "s").load(()).cursor == START
