"""Each view, by the keys that an operator would press."""

from random import Random

import pytest

from pyscheduler.tui.bindings import get_bindings
from pyscheduler.tui.rendering.glyphs import convert_to_ascii
from pyscheduler.workspace.workspace import Workspace
from tests.support.insights import CONFIG, build_insights_fixture
from tests.support.timeline import TuiFixture, parse_test_time


@pytest.fixture
def project(tmp_path):
    return build_insights_fixture(tmp_path)


async def test_slowing_job_leads_to_its_history(project):
    async with project.open_screen() as screen:
        await screen.press_keys("I")
        assert "1 of 5 jobs" in screen.text and "Mon 2 Nov (report)" in screen.text
        await screen.press_keys("enter", "G")
        assert "dump · 61 runs since 21 Aug · 100% succeeded · p50 48m · p95 1h15m" in screen.text
        assert "▌Fri 21 Aug 01:00" in screen.text
        project.insert_run("dump", "20 11:00", 1, "failed")
        await screen.poll_changes()
        await screen.press_keys("]")
        assert "62 runs" in screen.text and "▌Tue 20 Oct 11:00  ✖ failed" in screen.text


async def test_log_diff_opens_at_the_first_new_line_and_steps_through_runs(project):
    async with project.open_screen() as screen:
        await screen.submit_text("/export")
        await screen.press_keys("enter", "D")
        assert "▌ 9 + 2026-10-20 04:00:08 lock wait [bold]" in screen.lines
        await screen.press_keys("[")
        assert "▌9 + 2026-10-19 04:00:08 ERROR disk full" in screen.lines
        await screen.press_keys("[")
        assert "No line differs" in screen.text
        await screen.press_keys("[")
        assert "no earlier success" in screen.text and " 2026-10-17 04:00:09 done" in screen.lines


async def test_critical_path_marks_the_upstream_with_no_slack(project):
    async with project.open_screen() as screen:
        await screen.submit_text("/report")
        await screen.press_keys("c")
        assert " No slack: dump" in screen.lines
        assert "report waits for 2 upstreams" in screen.text
        await screen.press_keys("up", "v")
        assert screen.navigator.job == "dump"


async def test_hold_covers_the_window_for_every_filtered_job(tmp_path):
    # In the future, because an action reads the system clock.
    project = TuiFixture(tmp_path, CONFIG, now="2099-10-20 12:30")
    project.insert_run("vacuum", "2099-10-20 12:00", 20)
    async with project.open_screen() as screen:
        await screen.press_keys("W")
        await screen.submit_text("/tag:db")
        await screen.press_keys("down", "right", "p")
        assert "Hold 2 jobs from Tue 20 Oct 18:30 to 20:30?" in screen.text
        await screen.press_keys("y")
        await screen.wait_until(lambda: "will be held" in screen.text)
    with Workspace(str(project.config)).open_forecaster(project.now) as forecaster:
        holds = {
            name: (hold.start, hold.end)
            for name in forecaster.config.jobs
            for hold in forecaster.snapshot.get_holds(name, project.now)
        }
    expected = parse_test_time("2099-10-20 18:30"), parse_test_time("2099-10-20 20:30")
    assert holds == {"dump": expected, "vacuum": expected}


async def test_read_only_timeline_holds_nothing(project):
    async with project.open_screen(read_only=True) as screen:
        await screen.press_keys("W", "p")
        assert "Actions are disabled by --read-only" in screen.text


@pytest.mark.parametrize(
    ("job", "keys"),
    [
        ("dump", ["i"]),
        ("dump", ["I"]),
        ("report", ["c"]),
        ("dump", ["W"]),
        ("export", ["enter", "D"]),
    ],
)
async def test_random_keys_at_any_size_render_in_ascii(project, job, keys):
    random = Random(keys[-1])
    async with project.open_screen(read_only=True) as screen:
        session = screen.app.session

        def press_random_keys():
            session.show_job(job)
            session.render_frame(keys, 80, 24)
            pages = list(session.ui_state.pages)
            page_keys = [binding.keys[0] for binding in get_bindings(type(pages[-1]))]
            for key in random.choices([key for key in page_keys if key not in "cqv?"], k=60):
                session.ui_state.pages[:], session.ui_state.prompt = pages, None
                size = random.choice([(1, 1), (20, 6), (60, 15), (80, 24), (110, 34), (160, 48)])
                frame = session.render_frame([key], *size)
                text = "".join(text for line in frame.lines[:-1] for text, _ in line)
                assert convert_to_ascii(text).count("?") == text.count("?")

        await screen.app._live_monitor.run_on_store_thread(press_random_keys)
