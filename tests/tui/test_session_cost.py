"""The cost of a key or a poll is independent of the job count, measured in executed lines."""

import gc
import sys
from contextlib import asynccontextmanager
from functools import partial

import pytest
from textual.strip import Strip

from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.tui.session import Session
from tests.support.timeline import TuiFixture, parse_test_time


@pytest.fixture(autouse=True)
def unlimited_frame_budget(monkeypatch):
    monkeypatch.setattr("pyscheduler.tui.session._FRAME_BUDGET_SECONDS", 1000)


@asynccontextmanager
async def open_session(directory, job_count, state="failed", **options):
    directory.mkdir()
    names = [f"job{number:04}" for number in range(job_count)]
    lines = "".join(f"  {name}: {{schedule: '0 3 * * *'}}\n" for name in names)
    fixture = TuiFixture(directory, f"defaults: {{external: true}}\njobs:\n{lines}")
    fixture.insert_runs([(name, parse_test_time("19 03:00"), 5, state, None) for name in names])
    live_monitor = fixture.build_live_monitor()
    await live_monitor.poll_changes()
    try:
        yield fixture, live_monitor, Session(live_monitor, **options)
    finally:
        await live_monitor.close()


def render_until_complete(session, keys=()):
    while session.render_frame(keys, 160, 48).has_pending_work:
        keys = ()
        while not session.run_background_step():
            pass


def count_executed_lines(operation):
    count = 0

    def trace_line(frame, event, value):
        nonlocal count
        count += event == "line"
        return trace_line

    previous_trace = sys.gettrace()
    sys.settrace(trace_line)
    try:
        operation()
    finally:
        sys.settrace(previous_trace)
    return count


async def measure_poll_and_navigation(directory, job_count, state, keys):
    async with open_session(directory, job_count, state) as (fixture, live_monitor, session):
        await live_monitor.run_on_store_thread(partial(render_until_complete, session, keys))
        fixture.insert_run("job0003", "20 00:09", None)

        def poll_and_move():
            reader = live_monitor.reader
            live_monitor.monitor.refresh(reader, fixture.now + 1, has_changed=True)
            for key in ("down", "pagedown", "H", "-"):
                session.render_frame([key], 160, 48)

        return await live_monitor.run_on_store_thread(partial(count_executed_lines, poll_and_move))


@pytest.mark.parametrize(
    ("state", "keys"), [("failed", []), ("success", []), ("failed", [*"/job", "enter"])]
)
async def test_poll_and_navigation_cost_is_independent_of_job_count(tmp_path, state, keys):
    await measure_poll_and_navigation(tmp_path / "warming-up", 150, state, keys)
    small_count, large_count = [
        await measure_poll_and_navigation(tmp_path / str(job_count), job_count, state, keys)
        for job_count in (150, 1500)
    ]
    assert large_count - small_count < 500, "less than a line for each extra job"


@pytest.mark.parametrize("has_input", [False, True])
async def test_background_work_yields_to_input(tmp_path, has_input):
    async with open_session(tmp_path / "jobs", 150, has_input=lambda: has_input) as (
        _,
        live_monitor,
        session,
    ):
        frame = await live_monitor.run_on_store_thread(partial(session.render_frame, [], 160, 48))
        assert frame.has_pending_work == has_input


async def test_key_does_not_resume_interrupted_background_work(tmp_path):
    async with open_session(tmp_path / "jobs", 300, has_input=lambda: True) as (
        _,
        live_monitor,
        session,
    ):
        monitor = live_monitor.monitor

        def count_statuses_computed_by_key():
            with monitor.open_transaction():
                monitor.compute_all_statuses()
            monitor.refresh(live_monitor.reader, parse_test_time("20 04:00"), has_changed=True)
            session.render_frame(["down"], 160, 48)
            session.run_background_step()
            before = monitor.status_cache.revision
            assert session.render_frame(["up"], 160, 48).has_pending_work
            return monitor.status_cache.revision - before

        assert await live_monitor.run_on_store_thread(count_statuses_computed_by_key) == 0


def count_strips():
    return sum(isinstance(instance, Strip) for instance in gc.get_objects())


async def test_evicted_strips_are_freed_without_garbage_collection(tmp_path):
    lines = "".join(f"  job{n}: {{schedule: '{n % 60} 3 * * *'}}\n" for n in range(900))
    async with TuiFixture(
        tmp_path, f"defaults: {{external: true}}\njobs:\n{lines}"
    ).open_screen() as screen:
        gc.collect()
        before = count_strips()  # strips left by other tests
        gc.disable()
        try:
            await screen.press_keys(*["pagedown"] * 40)
            strip_count = count_strips() - before
        finally:
            gc.enable()
        assert "job0" not in screen.jobs
        assert strip_count < 400, "those that are cached, and few more"


async def test_key_received_during_poll_renders_one_frame(shop, monkeypatch):
    async with shop.open_screen() as screen:
        original_poll = LiveMonitor.poll_changes
        original_render_frame = Session.render_frame
        frame_inputs = []

        async def poll_with_key(live_monitor):
            screen.app.send_input("down")
            await original_poll(live_monitor)

        def record_frame(session, inputs, *size):
            frame_inputs.append(inputs)
            return original_render_frame(session, inputs, *size)

        monkeypatch.setattr(LiveMonitor, "poll_changes", poll_with_key)
        monkeypatch.setattr(Session, "render_frame", record_frame)
        await screen.poll_changes()
        assert frame_inputs == [["down"]]
