"""The screen tracks the store, the config and the clock, and reports read errors."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import aiosqlite
import pytest

from pyscheduler.store import change_watcher
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.system.processes import format_process_ids, get_hostname
from pyscheduler.tui.terminal.app import PyschedApp
from tests.support.timeline import SHOP_CONFIG, TuiFixture, parse_test_time


async def test_overrun_extends_bar_and_delays_downstream_ghosts(shop):
    async with shop.open_screen() as screen:
        assert screen.get_glyph("index", "20 00:35") == "░"
        await screen.poll_changes("20 01:10")
        assert [screen.get_glyph("dump", f"20 {time}") for time in ("00:45", "01:05")] == ["▇", "▓"]
        assert screen.get_glyph("index", "20 00:35") == " "
        assert "~01:20" in screen.get_row("index") and "~02:30" in screen.get_row("mail")


async def test_failure_blocks_followers_until_rerun_succeeds(shop):
    async with shop.open_screen(job="report") as screen:
        shop.finish_run("dump", "failed")
        await screen.poll_changes()
        assert "▚" in screen.get_lane("dump") and "╳" in screen.get_lane("mail")
        assert "blocked" in screen.detail and "waiting on dump" in screen.detail
        shop.insert_run("dump", "20 00:15", 10)
        await screen.poll_changes("20 00:26")
        assert "╳" not in screen.text and "no problems" in screen.lines[0]


async def test_detail_page_reports_ghost_removed_from_forecast(shop):
    async with shop.open_screen(job="index") as screen:
        await screen.press_keys("right", "enter")
        shop.write_config("jobs:\n  index: {external: true}\n")
        await screen.poll_changes()
        assert "no longer in the forecast" in screen.text and "via" not in screen.text
        shop.write_config(SHOP_CONFIG)
        await screen.poll_changes()
        assert "It has not started" in screen.text and "via" in screen.text


async def test_unstarted_job_becomes_late_then_missed(shop):
    async with shop.open_screen(job="fx") as screen:
        for now, indicator in [("20 01:01", "✔"), ("20 01:03", "!"), ("20 02:01", "○")]:
            await screen.poll_changes(now)
            assert screen.get_row("fx")[1] == indicator
        assert screen.get_glyph("fx", "20 01:00") == "○"


async def test_statuses_are_recomputed_when_clock_moves_backward(shop):
    shop.insert_run("fx", "20 00:06", 1, "failed")
    async with shop.open_screen(job="dump") as screen:
        assert screen.get_row("fx")[1] == "✖"
        await screen.poll_changes("20 00:05:30")
        assert screen.get_row("fx")[1] == "✔"


async def test_run_with_exited_processes_is_lost(tmp_path):
    fixture = TuiFixture(tmp_path)
    fixture.insert_run("job", "20 00:00", None)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        with open_for_writing(fixture.store) as connection:
            values = get_hostname(), format_process_ids(process.pid)
            connection.execute("UPDATE runs SET host = ?, processes = ?", values)
        async with fixture.open_screen() as screen:
            assert "running 10m" in screen.detail
            process.kill()
            process.wait()
            await screen.poll_changes("20 00:50")
            assert "1 lost" in screen.lines[0]
            assert screen.get_lane("job").count("▚") == 1 and "▇" not in screen.get_lane("job")


async def test_new_job_is_appended_to_rows(tmp_path):
    fixture = TuiFixture(tmp_path)
    fixture.insert_run("middle", "20 00:00", 1)
    async with fixture.open_screen() as screen:
        fixture.insert_run("ahead", "20 00:05", 1)
        await screen.poll_changes()
        assert (screen.jobs, screen.selected) == (["middle", "ahead"], "middle")


async def test_invalid_config_retains_last_valid_config(shop):
    async with shop.open_screen(job="fx") as screen:
        shop.write_config(SHOP_CONFIG.replace("0 * * * *", "61 * * * *"))
        await screen.poll_changes()
        assert "Using the last valid config. scheduler.yaml:9:" in screen.lines[1]
        assert "expected 01:00" in screen.detail
        shop.config.unlink()
        await screen.poll_changes()
        assert "cannot be read" in screen.text and "expected 01:00" in screen.detail
        shop.write_config(SHOP_CONFIG.replace("0 * * * *", "0,30 * * * *"))
        await screen.poll_changes()
        assert "last valid" not in screen.text and "expected 00:30" in screen.detail


def corrupt_file(path):
    with path.open("r+b") as file:
        file.write(b"not a database" * 100)


@pytest.mark.parametrize(
    ("damage_store", "cause"),
    [
        (os.remove, "is missing"),
        (corrupt_file, "is corrupt"),
        (lambda path: os.truncate(path, 0), "is missing or empty"),
    ],
)
async def test_unreadable_store_retains_last_frame_until_restored(shop, damage_store, cause):
    backup_path = shutil.copy(shop.store, shop.store.with_name("good"))
    async with shop.open_screen() as screen:
        lane = screen.get_lane("fx")
        damage_store(shop.store)
        await screen.poll_changes("20 00:12")
        await screen.poll_changes("20 00:13")
        assert screen.lines[0].endswith("stale 3m")
        assert f"The store runs.db {cause}" in screen.lines[1]
        assert screen.get_lane("fx") == lane and screen.selected == "dump"
        await screen.press_keys("down", "-", "u", "escape", "+", "enter", "escape")

        os.replace(backup_path, shop.store)
        shop.insert_run("new", "20 00:12", 0.5)
        await screen.poll_changes()
        assert screen.lines[0].endswith("live") and "new" in screen.jobs


async def test_quit_works_with_corrupt_store(shop):
    async with shop.open_screen() as screen:
        corrupt_file(shop.store)
        await screen.poll_changes()
        await screen.pilot.press("q")
        await screen.pilot.pause()
        assert screen.app.return_code == 0


async def test_store_locked_at_startup_shows_forecast_only(shop):
    with closing(sqlite3.connect(shop.store, isolation_level=None)) as lock_connection:
        lock_connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        lock_connection.execute("BEGIN EXCLUSIVE")
        async with shop.open_screen() as screen:
            assert "is locked" in screen.lines[1] and "░" in screen.get_lane("fx")
            lock_connection.close()
            await screen.poll_changes()
            assert "▇" in screen.get_lane("fx") and "locked" not in screen.text


async def test_replaced_store_is_reloaded(shop, tmp_path):
    (tmp_path / "other").mkdir()
    other = TuiFixture(tmp_path / "other")
    other.insert_run("elsewhere", "20 00:00", 5)
    async with shop.open_screen() as screen:
        os.replace(other.store, shop.store)
        await screen.poll_changes()
        assert "▇" in screen.get_lane("elsewhere") and "▇" not in screen.get_lane("fx")


async def test_replay_ignores_later_runs(shop):
    async with shop.open_screen(now=parse_test_time("18 23:45")) as screen:
        await screen.poll_changes("20 05:00")
        assert screen.lines[0].startswith(" Sun 18 Oct 23:45:00") and "replay" in screen.lines[0]
        assert "running 15m" in screen.detail
        assert screen.get_glyph("fx", "19 01:00") == "░"


@pytest.mark.parametrize("has_wal", [True, False])
async def test_polling_does_not_modify_store_files(shop, has_wal):
    for path in [] if has_wal else shop.store.parent.glob("runs.db-*"):
        path.unlink()

    def read_store_files():
        return {
            file_path.name: file_path.name.endswith("shm") or file_path.read_bytes()
            for file_path in shop.store.parent.iterdir()
        }

    before = read_store_files()
    async with shop.open_screen() as screen:
        await screen.press_keys("-", "enter", "escape")
        assert read_store_files() == before
        shop.insert_run("new", "20 00:05", 1)
        await screen.poll_changes()
        assert "new" in screen.jobs


async def test_backup_restored_into_same_file_is_reloaded(shop, tmp_path):
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        with open_for_writing(shop.store) as connection:
            connection.backup(backup)
        shop.finish_run("dump", "failed")
        async with shop.open_screen() as screen:
            assert "1 failed" in screen.lines[0]
            with open_for_writing(shop.store) as connection:
                backup.backup(connection)
            shop.insert_run("fx", "20 00:08", None)  # reuses the failure's change number
            await screen.poll_changes()
            assert "failed" not in screen.lines[0] and "2 running" in screen.lines[0]


async def test_deleted_job_rows_clear_lane(shop):
    async with shop.open_screen() as screen:
        assert "▇" in screen.get_lane("fx")
        with open_for_writing(shop.store) as connection:
            connection.execute("DELETE FROM runs WHERE job = 'fx'")
            connection.execute("DELETE FROM jobs WHERE name = 'fx'")
        await screen.poll_changes()
        assert "▇" not in screen.get_lane("fx")


@pytest.mark.parametrize("blocked_call", ["connect", "stop"])
def test_quit_waits_for_store_thread(shop, monkeypatch, blocked_call):
    """A thread that outlives the event loop prints a traceback."""
    threads, failures, app_exited = [], [], threading.Event()
    connect, stop = change_watcher.open_for_reading, aiosqlite.Connection.stop

    def block_thread():
        threads.append(threading.current_thread())
        app_exited.wait(0.3)

    async def wait_until_blocked():
        while not threads:
            await asyncio.sleep(0.001)

    class App(PyschedApp):
        async def on_unmount(self):
            await wait_until_blocked()

    async def exit_app(pilot):
        await (wait_until_blocked() if blocked_call == "connect" else pilot.app.is_idle.wait())
        pilot.app.exit()

    if blocked_call == "connect":
        monkeypatch.setattr(
            change_watcher, "open_for_reading", lambda *args: block_thread() or connect(*args)
        )
    else:
        monkeypatch.setattr(
            aiosqlite.Connection,
            "stop",
            lambda self: self._tx.put((None, block_thread)) or stop(self),
        )
    monkeypatch.setattr(threading, "excepthook", failures.append)
    monkeypatch.setattr(App, "CSS_PATH", None)
    App(shop.build_live_monitor()).run(headless=True, auto_pilot=exit_app)
    app_exited.set()
    threads[0].join(10)
    assert not failures and not threads[0].is_alive()
