"""What appends make due, and what a step then reports."""

import json

import pytest
from tests.spans.notation import day, days, each_day, iso, publish, recording, taken, timeline

from quiesce.backend import Query
from quiesce_plugins.spans import Pipeline, pipelines


def test_a_period_is_due_once_touched_and_again_when_more_arrives(pipe, raw):
    daily, runs = recording(pipe, "daily", raw)
    assert (daily.processed(), daily.dirty(), daily.watermark()) == ([], [], None)
    publish(raw, days(0, 1.25))
    assert (daily.processed(), daily.dirty(), daily.watermark()) == ([], [days(0, 2)], day(0))
    report = pipe.work()
    assert (report.ran, report.failed, taken(runs)) == (2, 0, each_day(0, 1))
    assert (daily.processed(), daily.dirty(), daily.watermark()) == ([days(0, 2)], [], day(2))
    publish(raw, days(1.25, 1.5))
    assert daily.watermark() == day(1)
    pipe.work()
    assert runs == [days(1)]


def test_redelivery_is_free_and_a_rewrite_is_not(pipe, raw):
    _, runs = recording(pipe, "daily", raw)
    for span, rewrite, expected in [
        (days(0, 3), False, (0, 1, 2)),
        (days(0, 3), False, ()),
        (days(1, 4), False, (3,)),
        (days(1.5, 1.75), True, (1,)),
    ]:
        publish(raw, span, rewrite)
        pipe.work()
        assert taken(runs) == each_day(*expected)


def test_data_earlier_than_anything_seen(pipe, raw):
    daily, runs = recording(pipe, "daily", raw)
    publish(raw, days(5))
    pipe.work()
    publish(raw, days(-20_000))  # before 1970
    assert daily.watermark() == day(-20_000)
    pipe.work()
    assert runs == each_day(5, -20_000)
    assert (daily.processed(), daily.watermark()) == (each_day(-20_000, 5), day(6))


def test_a_gap_is_not_run_until_it_is_filled(pipe, raw):
    daily, runs = recording(pipe, "daily", raw)
    publish(raw, days(0))
    publish(raw, days(3))
    pipe.work()
    assert taken(runs) == daily.processed() == each_day(0, 3)
    publish(raw, days(0, 4))
    pipe.work()
    assert (runs, daily.processed()) == (each_day(1, 2), [days(0, 4)])


def test_a_lookback_falls_due_only_where_the_inputs_have_reached(pipe, raw):
    daily, _ = recording(pipe, "daily", raw)
    rolling, runs = recording(pipe, "rolling", daily, lookback=2)
    for span, rewrite, expected in [
        (days(0), False, (0,)),
        (days(5, 10), False, (1, 2, 5, 6, 7, 8, 9)),
        (days(5), True, (5, 6, 7)),
        (days(8), True, (8, 9)),
    ]:
        publish(raw, span, rewrite)
        pipe.work()
        assert (sorted(taken(runs)), rolling.dirty()) == (each_day(*expected), [])


def test_a_batch_takes_only_periods_in_a_row(pipe, raw):
    _, runs = recording(pipe, "daily", raw, batch=3)
    publish(raw, days(0, 4))
    publish(raw, days(5, 7))
    pipe.work()
    assert runs == [days(0, 3), days(3), days(5, 7)]


def test_steps_hold_off_an_append_in_flight_across_their_lookback(pipe, raw):
    _, runs = recording(pipe, "rolling", raw, lookback=1)
    publish(raw, days(0, 4))
    with raw.append(days(1), rewrite=True):
        pipe.work()
        assert taken(runs) == each_day(0, 3)
        assert timeline(pipe, "raw")["running"] == iso(days(1))
    pipe.work()
    assert runs == each_day(1, 2)


def test_a_torn_append_is_dirty_and_its_retry_is_still_new(pipe, raw):
    _, runs = recording(pipe, "daily", raw)
    with pytest.raises(OSError, match="full"), raw.append(days(0), rewrite=False):
        raise OSError("full")
    assert timeline(pipe, "raw")["failed"] == iso(days(0))
    pipe.work()
    publish(raw, days(0))
    pipe.work()
    assert runs == each_day(0, 0)
    assert timeline(pipe, "raw")["failed"] == []


def test_what_is_published_during_a_job_stays_dirty(pipe, raw):
    def correct_once(span):
        if len(runs) == 1:
            publish(raw, span, True)

    _, runs = recording(pipe, "daily", raw, then=correct_once)
    publish(raw, days(0))
    pipe.work()
    assert runs == each_day(0, 0)


def test_a_process_may_declare_only_a_source(pipe, raw, open_runtime):
    _, runs = recording(pipe, "daily", raw)
    publisher = Pipeline(open_runtime(), "p", lease=5)
    publish(publisher.source("raw"), days(0))
    assert publisher.work().ran == 0
    assert timeline(publisher, "daily")["dirty"] == iso(days(0))
    pipe.work()
    assert runs == [days(0)]


def test_progress_is_reactive_inside_a_node(rt, pipe, raw):
    daily, _ = recording(pipe, "daily", raw)
    watermark = rt.computed(lambda: str(daily.watermark()))
    seen = []
    watermark.sink(seen.append)
    publish(raw, days(0, 2))
    pipe.work()
    assert seen == ["None", str(day(0)), str(day(1)), str(day(2))]


def test_rewind_reruns_what_has_run_and_all_downstream(pipe, raw):
    daily, daily_runs = recording(pipe, "daily", raw)
    _, rolling_runs = recording(pipe, "rolling", daily, lookback=1)
    publish(raw, days(0, 4))
    pipe.work()
    daily_runs.clear(), rolling_runs.clear()
    assert pipe.rewind(daily, days(-9, 0.5)) == [days(0)]
    assert pipe.rewind("raw", days(3, 9)) == [days(3)]
    assert pipe.rewind(daily, days(7)) == []
    pipe.work()
    assert (daily_runs, sorted(rolling_runs)) == (each_day(0, 3), each_day(0, 1, 3))


def test_a_runtime_lists_its_pipelines_and_their_status_is_json(rt, pipe, raw):
    other = Pipeline(rt, "other")
    recording(pipe, "daily", raw)
    publish(raw, days(0))
    assert pipelines(rt) == [pipe, other]
    assert json.loads(json.dumps(pipe.status())) == pipe.status()
    assert [each["name"] for each in pipe.status()["timelines"]] == ["raw", "daily"]
    assert other.status() == {"pipeline": "other", "timelines": []}


def test_stored_state_does_not_grow_with_appends_or_jobs(rt, pipe, raw):
    recording(pipe, "daily", raw)
    backend, sizes = rt.host.backend, set()
    for number in range(30):
        publish(raw, days(number))
        pipe.work()
        documents = backend.load([Query(name) for name in backend.scan(None).names]).documents
        sizes.add(sum(len(data) for each in documents for _, data in each.entries.values()))
    assert len(sizes) == 1
