"""Action keys: each asks for confirmation, lists its effects and writes to the store."""

import sqlite3
import time
from contextlib import closing

import pytest

from pyscheduler.store.write_connection import open_for_writing, write_transaction
from tests.support.timeline import TuiFixture


@pytest.fixture
def real_time_fixture(tmp_path):
    """`load` has just failed and blocks `check` and `send`. Actions use the real clock."""
    now = time.time()
    firing_time = time.gmtime(now - 600)
    cron = f"{firing_time.tm_min} {firing_time.tm_hour} * * *"
    config = f"""
        jobs:
          load: {{schedule: "{cron}", command: echo loaded}}
          check: {{depends_on: load, command: echo checked}}
          send: {{depends_on: check, command: echo sent}}
          nap: {{command: sleep 60}}
    """
    fixture = TuiFixture(tmp_path, config)
    fixture.now = now
    fixture.insert_run("load", now - 590, 1, "failed")
    return fixture


async def perform_action(screen, *keys, expected_notice):
    await screen.press_keys(*keys)
    await screen.wait_until(lambda: expected_notice in screen.app.session.ui_state.notice)
    await advance_to_real_time(screen)


async def advance_to_real_time(screen):
    screen.fixture.now = time.time()
    await screen.poll_changes()


async def wait_for_run_states(screen, job, states):
    query = f"SELECT state FROM runs WHERE job = '{job}' ORDER BY id"
    await screen.wait_until(
        lambda: [state for (state,) in query_store(screen.fixture, query)] == states
    )
    await advance_to_real_time(screen)


def query_store(fixture, query="SELECT kind, job, note FROM events"):
    with closing(sqlite3.connect(fixture.store)) as connection:
        return connection.execute(query).fetchall()


async def test_rerun_unblocks_followers(real_time_fixture):
    async with real_time_fixture.open_screen() as screen:
        assert "r rerun" in screen.lines[-1] and "no runner" in screen.lines[0]
        await screen.press_keys("r")
        assert "Rerun load for" in screen.detail
        assert "If it succeeds, check and send run next." in screen.detail
        await screen.press_keys("e")
        await screen.submit_text("disk [b]freed")
        await perform_action(screen, "y", expected_notice="load has started")
        await wait_for_run_states(screen, "send", ["success"])
        assert "no problems" in screen.lines[0] and "attempt 2" in screen.detail
        assert ": disk [b]freed" in screen.detail
        assert query_store(real_time_fixture) == [("run", "load", "disk [b]freed")]

        await screen.press_keys("r")
        assert "check and send have already run, and will not be rerun." in screen.detail
        await screen.press_keys("d")
        assert "If it succeeds, check and send run next." in screen.detail
        await perform_action(screen, "y", expected_notice="load has started")
        await wait_for_run_states(screen, "send", ["success", "success"])


async def test_kill_stops_running_job(real_time_fixture):
    async with real_time_fixture.open_screen(job="nap") as screen:
        await screen.press_keys("x")
        assert "nap is not running" in screen.lines[-1]
        await perform_action(screen, "r", "y", expected_notice="nap has started")
        await screen.press_keys("x")
        assert "Kill nap, which has been running for" in screen.detail
        await perform_action(screen, "y", expected_notice="stop requested")
        await wait_for_run_states(screen, "nap", ["killed"])
        assert "nap was killed" in " ".join(screen.problems)


async def test_hold_is_shown_until_release(real_time_fixture):
    async with real_time_fixture.open_screen() as screen:
        await screen.press_keys("p")
        assert "will be skipped, and so will check and send" in screen.detail
        await screen.press_keys("t")
        await screen.submit_text("2h")
        assert "Hold load for 2h?" in screen.detail and "not scheduled to start" in screen.detail
        await perform_action(screen, "y", expected_notice="load is held for 2h")
        assert "═══" in screen.get_lane("load") and "on hold since" in screen.detail
        await screen.press_keys("p")
        assert "Release load?" in screen.detail
        await perform_action(screen, "y", expected_notice="load is released")
        assert "═══" not in screen.get_lane("load") and "released load" in screen.detail


async def test_mark_success_unblocks_followers(real_time_fixture):
    async with real_time_fixture.open_screen() as screen:
        await screen.press_keys("m", "f")
        assert "as failed?" in screen.detail and "send are then blocked" in screen.detail
        await screen.press_keys("s")
        assert "check and send are then unblocked" in screen.detail
        await perform_action(screen, "y", expected_notice="load is marked success")
        assert "╳" not in screen.text


async def test_ack_hides_problem_until_next_failure(real_time_fixture):
    async with real_time_fixture.open_screen(job="nap") as screen:
        await screen.press_keys("a")
        assert "nap has no problem to acknowledge" in screen.lines[-1]
        await screen.press_keys("!", "a")
        assert "its effect on check and send" in screen.detail
        await perform_action(screen, "y", expected_notice="load is acknowledged")
        assert not screen.problems and "no new problems" in screen.lines[0]
        real_time_fixture.insert_run("load", time.time(), 0, "failed")
        await advance_to_real_time(screen)
        assert "load failed" in screen.problems[0]


@pytest.mark.parametrize("answer", ["n", "escape", "enter"])
async def test_action_requires_confirmation(real_time_fixture, answer):
    async with real_time_fixture.open_screen() as screen:
        for key in "rpma":
            await screen.press_keys(key, answer, "escape")
    assert query_store(real_time_fixture) == []


@pytest.mark.parametrize(
    ("options", "reason"), [({"read_only": True}, "--read-only"), ({"now": 1.8e9}, "replay")]
)
async def test_actions_are_disabled_in_read_only_mode_and_replay(
    real_time_fixture, options, reason
):
    async with real_time_fixture.open_screen(**options) as screen:
        for key in "rxpma":
            await screen.press_keys(key)
            assert reason in screen.lines[-1]
            await screen.press_keys("y")
    assert query_store(real_time_fixture) == []


async def test_run_is_rejected_for_external_job(shop):
    async with shop.open_screen(job="fx") as screen:
        await screen.press_keys("r")
        assert "fx is external" in screen.lines[-1]


async def test_kill_of_unreachable_run_is_rejected_before_confirmation(shop):
    async with shop.open_screen(job="dump") as screen:
        await screen.press_keys("x")
        assert "stop it there" in screen.app.session.ui_state.notice


async def test_keys_respond_while_action_waits_for_lock(real_time_fixture):
    async with real_time_fixture.open_screen() as screen:
        with open_for_writing(real_time_fixture.store) as connection, write_transaction(connection):
            await screen.press_keys("a", "y")
            assert "Working" in screen.lines[-1]
            await screen.press_keys("down")
            assert screen.selected == "check"
        await perform_action(screen, expected_notice="acknowledged")
