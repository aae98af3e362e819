"""Actions on a selection of rows."""

import time

import pytest

from pyscheduler.runner import actions
from pyscheduler.workspace.workspace import Workspace
from tests.support.timeline import TuiFixture

CONFIG = """
    defaults: {command: "true", schedule: "0 0 1 1 *"}
    jobs:
      dump: {tags: [db]}
      vacuum: {tags: [db]}
      mail: {depends_on: dump}
"""


@pytest.fixture
def fixture(tmp_path):
    fixture = TuiFixture(tmp_path, CONFIG)
    fixture.now = time.time()
    fixture.insert_run("dump", fixture.now - 600, 1)
    return fixture


def read_holds(fixture):
    with Workspace(str(fixture.config)).open_forecaster() as forecaster:
        snapshot, now = forecaster.snapshot, forecaster.now
        holds = {job: snapshot.find_hold_at(job, now) for job in forecaster.config.jobs}
    return {job: hold for job, hold in holds.items() if hold}


async def confirm_action(screen, expected_notice):
    await screen.press_keys("y")
    await screen.wait_until(lambda: expected_notice in screen.lines[-1])
    screen.fixture.now = time.time()
    await screen.poll_changes()


async def test_one_confirmation_holds_and_releases_the_selection(fixture):
    async with fixture.open_screen() as screen:
        await screen.press_keys("space", "down", "space")
        assert "2 selected" in screen.trail and screen.get_row("dump")[1] == "◆"
        await screen.press_keys("p", "t")
        await screen.submit_text("2h")
        await screen.submit_text("edisk swap")
        assert "Hold 2 jobs?" in screen.detail and "Hold vacuum for 2h?" in screen.detail
        assert read_holds(fixture) == {}
        await confirm_action(screen, "Held dump and vacuum")
        holds = read_holds(fixture)
        assert list(holds) == ["dump", "vacuum"] and "selected" not in screen.trail
        assert {(round(hold.end - hold.start), hold.event.note) for hold in holds.values()} == {
            (7200, "disk swap")
        }
        await screen.press_keys("b", "b", "b", "g", "p")  # the row of the tag `db`
        assert "Release 2 jobs?" in screen.detail
        await confirm_action(screen, "Released dump and vacuum")
        assert read_holds(fixture) == {}


async def test_jobs_that_action_does_not_apply_to_are_listed(fixture):
    async with fixture.open_screen() as screen:
        await screen.press_keys("space", "space", "r")
        assert "Run 1 job? 1 more will be skipped" in screen.detail
        assert "mail is downstream of a selected job" in screen.detail
        await screen.press_keys("n", "x")
        assert "No selected job to kill: dump is not running" in screen.lines[-1]
        await screen.press_keys("escape")
        assert "selected" not in screen.trail


async def test_hold_key_cancels_scheduled_hold_over_selected_entry(fixture):
    fixture.write_config("jobs: {dump: {command: 'true', schedule: '0 * * * *'}}")
    config, start = Workspace(str(fixture.config)).config, fixture.now + 2 * 3600
    actions.hold(config, fixture.store, "dump", start=start, seconds=3 * 3600)
    fixture.now = time.time()
    async with fixture.open_screen() as screen:
        await screen.press_keys("p")
        assert "Hold dump until" in screen.detail
        await screen.submit_text("nt+3h30m")
        await screen.press_keys("p")
        assert "Cancel the scheduled hold of dump?" in screen.detail
        await confirm_action(screen, "dump")
        assert "═" not in screen.get_lane("dump")
