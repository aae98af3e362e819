"""Flow control: a slow connection receives the latest frame, not a backlog of stale frames."""

from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED
from tests.support.slow_link import CURSOR_QUERY, SlowLink
from tests.support.timeline import TuiFixture

REPLAY_COMMAND = [*PYSCHED, "tui", "--now", "2026-10-20T00:10Z"]


def write_large_config(directory):
    jobs = (f'  job-{n}: {{schedule: "{n % 60} * * * *", external: true}}' for n in range(200))
    TuiFixture(directory, "\n".join(["jobs:", *jobs]))


def test_key_repeat_has_bounded_backlog_and_loses_no_keys(tmp_path):
    write_large_config(tmp_path)
    with PtyApp(REPLAY_COMMAND, cols=80, rows=24) as app:
        app.wait_for("q quit")
        link = SlowLink(app, 8_000)
        link.drain_backlog()
        link.hold_key("down", 1.5)
        link.drain_backlog()
        assert link.max_backlog < 20_000
        app.wait_for("job-45 · 20 Oct")

        link.hold_key("down", 0.3)
        app.send("q")
        while b"\x1b[?1049l" not in app.output:
            link.deliver_output(0.02)
        assert CURSOR_QUERY not in app.output[link.delivered_bytes :]
        assert app.process.wait(10) == 0


def test_unresponsive_terminal_is_queried_once_and_does_not_block(tmp_path):
    write_large_config(tmp_path)
    with PtyApp(REPLAY_COMMAND, cols=80, rows=24) as app:
        app.wait_for("q quit")
        for number in range(1, 13):
            app.send("j" * 15)
            app.wait_for(f"job-{15 * number} · 20 Oct", timeout=5)
        assert app.output.count(CURSOR_QUERY) == 1
