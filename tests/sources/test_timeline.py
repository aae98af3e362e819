"""Synced jobs on the timeline."""

import pytest

from tests.support.timeline import TuiFixture, parse_test_time

START = parse_test_time("20 02:00")


@pytest.fixture
def fixture(project, tmp_path):
    return TuiFixture(tmp_path, now="20 02:10")


async def test_jobs_appear_and_change_with_each_sync(scheduler, project, fixture):
    project.write_config(scheduler.settings | {"interval": "1h"})
    async with fixture.open_screen() as screen:
        assert "Syncing remote" in screen.text
        scheduler.set_job("dump", notes=("Exit statuses need -L 15.",))
        scheduler.report_run("dump", "unknown", START, 300)
        scheduler.set_job("hourly", "15 * * * *")
        project.sync_once(fixture.now)
        await screen.poll_changes()
        assert screen.get_glyph("remote/dump", "20 02:00") == "▄" and screen.problems == []
        await screen.poll_changes("20 02:30")
        assert screen.problems == []
        project.sync_once(fixture.now)
        await screen.poll_changes()
        assert "remote/hourly is late" in screen.problems[0]


async def test_log_is_followed_and_the_command_is_never_stored(scheduler, project, fixture):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "running", START, None, output="first line\n")
    project.sync_once(fixture.now)
    async with fixture.open_screen() as screen:
        await screen.press_keys("enter")
        await screen.wait_until(lambda: "first line" in screen.text and "hunter2" in screen.text)
        assert "log: the scheduler's log" in screen.text
        scheduler.report_run("dump", "success", START, output="first line\nlast line\n")
        project.sync_once(fixture.now)
        await screen.wait_until(lambda: "last line" in screen.text)
    files = [path for path in project.store.parent.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in files)


async def test_stale_source_is_syncing_only_while_a_sync_is_expected(project, fixture):
    project.sync_once(START)
    live_monitor = fixture.build_live_monitor()
    live_monitor.expect_sync()
    kinds = []
    for _ in range(2):
        await live_monitor.poll_changes()
        kinds += [problem.kind for problem in live_monitor.monitor.get_problems()]
        fixture.now += 60
    await live_monitor.close()
    assert kinds == ["syncing", "source_down"]


async def test_action_needs_actions_and_a_confirmation(scheduler, project, fixture):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "failed", START)
    project.sync_once(fixture.now)
    async with fixture.open_screen() as screen:
        await screen.press_keys("m")
        assert "the source remote is read-only" in screen.text
        project.write_config(scheduler.settings | {"actions": True})
        await screen.poll_changes()
        await screen.press_keys("m", "f")
        assert "On remote: mark the workflow dump failed?" in screen.text
        await screen.press_keys("y")
        await screen.wait_until(lambda: "sent mark" in screen.text)
    assert scheduler.read_state().performed_actions == ["mark the workflow dump failed"]
