"""The installed command, in a real pty."""

import subprocess
from base64 import b64encode

import pytest

from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED
from tests.support.timeline import TuiFixture

REPLAY_COMMAND = [*PYSCHED, "tui", "--now", "2026-10-20T00:10Z"]


def test_start_drill_down_resize_and_quit(shop):
    with PtyApp(REPLAY_COMMAND, cols=80, rows=24) as app:
        app.wait_for("dump · 19 Oct · running")
        app.send("/mail\rvv")  # type-ahead, in one write
        app.wait_for("mail ← report ← index")
        app.send("escape")
        app.wait_for("report · 19 Oct")
        app.resize(160, 48)
        app.wait_for("DURATION")
        app.resize(60, 15)
        app.send("v")
        app.wait_for("index · 19 Oct")
        app.read_until_quiet(quiet=0.1)
        assert app.screen.display[-1].rstrip().endswith("q quit")
        app.send("q")
        app.read_until_quiet()
        assert app.process.wait(10) == 0
        assert b"\x1b[?1049l" in app.output and b"Traceback" not in app.output


@pytest.mark.parametrize("env", [{"LANG": "C"}, {"LC_ALL": "en_GB.ISO-8859-1"}])
def test_non_utf8_locale_uses_ascii(shop, env):
    with PtyApp(REPLAY_COMMAND, cols=80, rows=24, env=env | {"LC_CTYPE": None}) as app:
        app.wait_for("###")
        app.send("\x10")
        app.wait_for("Search for commands")
        assert app.output.isascii()


@pytest.mark.parametrize(
    ("env", "allowed"),
    [
        ({"NO_COLOR": "1"}, {"default"}),
        ({"TERM": "xterm"}, {"default", "green", "blue", "cyan", "brown", "magenta", "red"}),
    ],
)
def test_output_uses_only_supported_colours(shop, env, allowed):
    with PtyApp(REPLAY_COMMAND, cols=80, rows=24, env=env) as app:
        app.wait_for("q quit")
        cells = [cell for line in app.screen.buffer.values() for cell in line.values()]
        assert {cell.fg for cell in cells} | {cell.bg for cell in cells} <= allowed
        assert "▇" in app.text and "░" in app.text


def test_cursor_move_sends_only_changed_regions(shop):
    with PtyApp(REPLAY_COMMAND) as app:
        app.wait_for("q quit")
        app.read_until_quiet()
        reply = app.press("down", timeout=10)
        assert b"index" in reply.data and b"00:10:00" not in reply.data
        assert reply.size < 3000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs a terminal"),
        (["--job", "dmup"], "did you mean 'dump'?"),
        (["--theme", "lihgt"], "did you mean 'light'?"),
    ],
)
def test_startup_errors_exit_with_message(shop, options, message):
    result = subprocess.run(
        [*REPLAY_COMMAND, *options], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize(("keys", "text"), [("\rc", "table 1\n"), ("oc", "Handover: ")])
def test_copy_works_without_display(shop, tmp_path, keys, text):
    (log := shop.open_log("dump.log")).write(b"table 1\n")
    log.close()
    with PtyApp(REPLAY_COMMAND, env={"TMPDIR": str(tmp_path), "DISPLAY": None}) as app:
        app.wait_for("q quit")
        app.send(keys[0])
        app.wait_for("c copy")
        app.send(keys[1])
        app.wait_for("saved as")
        app.read_until_quiet()
        [saved] = tmp_path.glob("pysched-*")
        assert str(saved) in app.text and saved.read_text().startswith(text)
        assert b"\x1b]52;c;" + b64encode(saved.read_bytes()) in app.output


def test_started_job_does_not_inherit_textual_settings(tmp_path):
    TuiFixture(tmp_path, "jobs: {show: {command: env > seen}}")
    with PtyApp([*PYSCHED, "tui"], env={"ESCDELAY": "25", "TEXTUAL_FPS": None}) as app:
        app.wait_for("show")
        app.send("ry")
        app.wait_for("✔ show")
    environment_lines = (tmp_path / "seen").read_text().splitlines()
    assert [line for line in environment_lines if line.startswith(("ESCDELAY", "TEXTUAL_FPS"))] == [
        "ESCDELAY=25"
    ]


def test_double_click_outside_the_palette_closes_it_once(shop):
    with PtyApp(REPLAY_COMMAND, cols=100, rows=50) as app:
        app.wait_for("dump")
        app.send("\x10")
        app.wait_for("Search for commands")
        app.send("\x1b[<0;5;49M\x1b[<0;5;49m" * 2)
        app.read_until_quiet()
        assert b"ScreenStackError" not in app.output and app.process.poll() is None
        assert "Search for commands" not in "".join(app.screen.display)
