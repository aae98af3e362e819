"""The timeline of a crontab, without a config."""

import os
import subprocess

import pytest

from pyscheduler.workspace.crontab import CrontabFileWorkspace
from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED

TUI_COMMAND = [*PYSCHED, "tui", "--now", "2026-10-20T00:10Z"]
CRONTAB = "15 2 * * * /usr/local/bin/dump.sh\n"


def test_crontab_file_reports_skipped_lines_and_reloads_on_edit(tmp_path):
    (file := tmp_path / "my[1].cron").write_text(CRONTAB + "61 * * * * broken\n")
    with PtyApp([*TUI_COMMAND, "--crontab", file.name], env={"TZ": "Europe/Berlin"}) as app:
        app.wait_for("dump · 20 Oct · expected 02:15")
        assert "Showing my[1].cron, without line 2:" in app.text
        file.write_text(CRONTAB + "0 3 * * * reindex\n")
        app.wait_for("reindex")
        file.unlink()
        app.wait_for("cannot be read")
        assert "reindex" in app.text
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "text, expected_text",
    [
        ("0 1 * * * dump\n", "cron. `pysched import crontab` converts it to a config."),
        ("0 1 * * * date +%F\n", "cron; line 1: cron ends the command at the first %; for a"),
        ("0 1 * * * dump\r\n", "cron; note: the file has CRLF line endings"),
        ("TZ=UTC\n0 1 * * * date +%F\n", "cron. `pysched import crontab` reports 2 notes."),
        ("61 1 * * * a\n0 25 * * * b\n", "cron, without lines 1 and 2."),
    ],
)
def test_import_diagnostics_appear_in_notice(tmp_path, text, expected_text):
    (file := tmp_path / "cron").write_bytes(text.encode())
    (workspace := CrontabFileWorkspace(file)).read_config()
    assert workspace.notice.startswith(f"Showing {expected_text}")


def test_wrapped_crontab_lines_show_recorded_runs(shop):
    line = f"30 23 * * * pysched exec --store {shop.store} dump -- ./dump\n"
    (file := shop.config.with_name("cron")).write_text(line)
    shop.config.unlink()
    with PtyApp([*TUI_COMMAND, "--crontab", str(file)], env={"TZ": "UTC"}) as app:
        app.wait_for("dump · 19 Oct · running 40m")


def test_without_config_shows_this_machine_and_the_own_store(tmp_path):
    (crontab := tmp_path / "crontab").write_text(f"#!/bin/sh\nprintf '{CRONTAB}'\n")
    crontab.chmod(0o755)
    subprocess.run([*PYSCHED, "exec", "recorded", "--", "true"], check=True)
    with PtyApp([*PYSCHED, "tui"], env={"PATH": f"{tmp_path}:/usr/bin:/bin"}) as app:
        app.wait_for("recorded")
        app.send("/dump\r")
        app.wait_for("Daily at 02:15", timeout=60)
        app.send("\x1b")
        (tmp_path / "scheduler.yaml").write_text("jobs: {configured: {command: 'true'}}")
        app.wait_for("configured")
        app.read_until_quiet()
        assert "dump" not in app.text


@pytest.mark.parametrize(
    ("options", "message"),
    [(["absent"], "absent: cannot be read"), (["a", "-c", "b"], "mutually exclusive")],
)
def test_invalid_crontab_option_exits_with_error(options, message):
    result = subprocess.run([*TUI_COMMAND, "--crontab", *options], capture_output=True, text=True)
    assert result.returncode == 2 and message in result.stderr
