"""The timeline's content, with little or no input."""

from random import Random

import pytest
from rich.cells import cell_len

from pyscheduler.tui.bindings import get_bindings
from pyscheduler.tui.pages.timeline import TimelinePage
from pyscheduler.tui.rendering.glyphs import convert_to_ascii
from pyscheduler.tui.timeline.cells import CELL_STYLES
from tests.support.timeline import TuiFixture, parse_test_time


async def test_initial_screen(shop):
    async with shop.open_screen() as screen:
        assert screen.lines[0].startswith(" Tue 20 Oct 00:10:00 UTC")
        assert screen.lines[0].endswith("no problems  ▶ 1 running: dump  ● live")
        assert screen.jobs == ["dump", "index", "prices", "report", "mail", "fx"]
        assert [
            screen.get_glyph("dump", f"20 00:{minute}") for minute in ("00", "10", "20")
        ] == list("▇▇░")
        assert "~00:30" in screen.get_row("index")
        assert screen.get_glyph("index", "20 00:45") == "░"
        assert "Next: index ~00:30 · fx 01:00 · report ~01:00 · mail ~01:40" in screen.detail


async def test_detail_pane_shows_follower_upstreams(shop):
    async with shop.open_screen(job="report") as screen:
        assert screen.detail.startswith(
            "report · 19 Oct · expected ~01:00, in 50m · usually 40m "
            "via index ← dump (running 40m, about 20m left) also needs prices ✔ 22:20 "
            "schedule After prices and index recent ▁▁ 40m about Sales by region"
        )


async def test_detail_pane_shows_schedule_and_params(tmp_path):
    config = """
        jobs:
          send: {command: x, schedule: {cron: "0 1 * * mon-fri", params: {region: eu}}}
          after: {command: x, depends_on: send}
    """
    async with TuiFixture(tmp_path, config).open_screen() as screen:
        assert "At 01:00 on weekdays" in screen.detail
        assert "params region=eu" in screen.detail
        await screen.press_keys("down")
        assert "not before 01:00" in screen.detail


async def test_one_failure_in_40000_runs_is_visible_at_month_zoom(tmp_path):
    fixture = TuiFixture(tmp_path, 'jobs: {ping: {external: true, schedule: "* * * * *"}}')
    starts = [parse_test_time("20 00:10") - 60 * n for n in range(40_000) if n != 9000]
    states = ["failed" if start == starts[20_000] else "success" for start in starts]
    fixture.insert_runs(
        [("ping", start, 0, state, None) for start, state in zip(starts, states, strict=True)]
    )
    async with fixture.open_screen() as screen:
        await screen.press_keys(*"------")
        assert (screen.get_lane("ping").count("▚"), screen.get_lane("ping").count("○")) == (1, 1)


async def test_run_started_before_viewport_is_drawn(tmp_path):
    fixture = TuiFixture(tmp_path, "jobs: {tiny: {external: true}}")
    fixture.insert_run("long", "17 00:00", 71 * 60)
    fixture.insert_run("long", "19 12:00", 1)
    fixture.insert_run("tiny", "19 23:00", 0.001)
    async with fixture.open_screen(job="long") as screen:
        assert screen.get_lane("long").startswith("▇▇▇")
        assert screen.get_glyph("tiny", "19 23:00") == "▇"
        assert "Not in the config" in screen.detail


async def test_axis_shows_repeated_hour_twice(tmp_path):
    config = 'timezone: Europe/London\njobs: {a: {command: x, schedule: "30 1 * * *"}}'
    async with TuiFixture(tmp_path, config, now="2027-10-31 00:10").open_screen((90, 24)) as screen:
        assert next(line for line in screen.lines if "STATE" in line).count("01:00") == 2
        assert screen.get_lane("a").count("░") == 1
        assert "expected 01:30 BST" in screen.detail


async def test_timezone_mismatch_draws_runs_and_missed_firings(tmp_path):
    fixture = TuiFixture(
        tmp_path, 'jobs: {a: {external: true, schedule: "0 8 * * *"}}', now="20 13:00"
    )
    for day in (18, 19, 20):
        fixture.insert_run("a", f"{day} 12:00", 5)
    async with fixture.open_screen() as screen:
        await screen.press_keys("-", "-")
        assert [screen.get_glyph("a", f"20 {hour}:00") for hour in ("08", "12")] == ["○", "▇"]


async def test_dependency_cycle_is_marked(tmp_path):
    config = "jobs: {a: {command: x, depends_on: b}, b: {command: x, depends_on: a}}"
    async with TuiFixture(tmp_path, config).open_screen() as screen:
        assert "∞ a" in screen.get_row("a")
        assert "in a dependency cycle" in screen.detail


async def test_initial_viewport_shows_latest_runs_of_old_history(tmp_path):
    fixture = TuiFixture(tmp_path)
    fixture.insert_run("build", "2025-03-04 10:00", 60)
    async with fixture.open_screen() as screen:
        assert "▇" in screen.get_lane("build")
        assert "4 Mar 2025" in screen.detail


async def test_empty_state_lists_setup_commands(tmp_path):
    fixture = TuiFixture(tmp_path)
    async with fixture.open_screen() as screen:
        assert "pysched exec" in screen.text and "pysched init" in screen.text
        assert not fixture.store.parent.exists()
        fixture.write_config("jobs: {backup: {command: x}}")
        await screen.poll_changes()
        assert screen.jobs == ["backup"]
        assert "No runs yet" in screen.text


@pytest.mark.parametrize("ascii_only", [False, True])
async def test_job_names_are_sanitized_and_columns_stay_aligned(tmp_path, ascii_only):
    fixture = TuiFixture(tmp_path)
    for name in ("✏️ report", "日本語", "[red]a[/]", "\x1b[2Jb\nc", "é" * 90, "plain"):
        fixture.insert_run(name, "19 23:00", 30)
    async with fixture.open_screen(ascii_only=ascii_only) as screen:
        solid = "#" if ascii_only else "▇"
        rows = [line for line in screen.lines if " ok   " in line]
        columns = [cell_len(line[: line.index(solid)]) for line in rows]
        assert len(columns) == 6 and len(set(columns)) == 1
        assert "[red]a[/]" in screen.text and "\x1b" not in screen.text
        assert screen.text.isascii() == ascii_only


def test_distinct_glyphs_have_distinct_ascii_fallbacks():
    glyphs = {style.glyph for style in CELL_STYLES.values()}
    assert len({convert_to_ascii(glyph) for glyph in glyphs} - {"?"}) == len(glyphs)


async def test_random_keys_at_random_sizes_render_full_width_lines(shop):
    random = Random(3)
    keys = [
        key
        for binding in get_bindings(TimelinePage)
        for key in binding.keys
        if key not in ("q", "ctrl+p")
    ]
    async with shop.open_screen() as screen:
        for size in [(1, 1), (5, 3), (20, 8), (60, 15), (80, 24), (131, 39), (300, 90), (2, 50)]:
            await screen.pilot.resize_terminal(*size)
            for key in random.choices([*keys, "escape", "escape", "enter"], k=120):
                screen.app.send_input(key)
                await screen.app.is_idle.wait()
            assert {strip.cell_length for strip in screen.strips} == {size[0]}
            assert all(cell_len(strip.text) == size[0] for strip in screen.strips)
