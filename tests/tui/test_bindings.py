"""Key bindings, tested through Textual's Pilot."""

import re
from pathlib import Path

import pytest

from pyscheduler.tui import themes
from pyscheduler.tui.bindings import get_bindings
from pyscheduler.tui.pages.run_detail import RunDetailPage
from pyscheduler.tui.pages.timeline import TimelinePage
from tests.support.timeline import TuiFixture, parse_test_time


async def test_via_key_drills_to_root_despite_filter_and_escape_returns(shop):
    async with shop.open_screen() as screen:
        await screen.submit_text("/mail")
        await screen.press_keys("+", "+", "+", "right", "left")
        assert screen.jobs == ["mail"]
        assert "mail · 19 Oct · expected ~01:40" in screen.detail
        previous_screens = []
        for start, expected in (
            ("20 01:00", "report · 19 Oct · expected ~01:00"),
            ("20 00:30", "index · 19 Oct · expected ~00:30"),
            ("19 23:30", "dump · 19 Oct · running 40m, about 20m left, since 23:30"),
        ):
            previous_screens.append(screen.text)
            await screen.press_keys("v")
            assert screen.detail.startswith(expected)
            grid, layout = screen.navigator.grid, screen.navigator.layout
            start_cell = grid.get_cell_index(parse_test_time(start))
            assert screen.trail.index("▲") == layout.label_width + start_cell
        assert "mail ← report ← index ← dump" in screen.trail
        assert screen.navigator.grid.start < parse_test_time("19 23:30") < screen.navigator.grid.end

        await screen.press_keys("v")
        assert "dump is the root" in screen.lines[-1]
        for key in ("escape", "backspace", "escape"):
            await screen.press_keys(key)
            assert screen.text == previous_screens.pop()
        await screen.press_keys("escape")
        assert len(screen.jobs) == 6


async def test_empty_filter_result_preserves_selection(shop):
    async with shop.open_screen(job="index") as screen:
        await screen.submit_text("/fxx")
        await screen.press_keys("escape")
        assert screen.selected == "index"


async def test_via_key_follows_past_runs(shop):
    async with shop.open_screen(job="report") as screen:
        await screen.press_keys("left")
        assert "18 Oct · succeeded, ran Mon 01:00 for 40m" in screen.detail
        assert "also needs prices ✔ Sun 22:20" in screen.detail
        await screen.press_keys("v", "v")
        assert screen.detail.startswith("dump · 18 Oct · succeeded, ran Sun 23:30")


@pytest.mark.parametrize(("down", "up"), [("down", "up"), ("j", "k")])
async def test_job_selection_preserves_anchor_time(shop, down, up):
    async with shop.open_screen() as screen:
        await screen.press_keys("left", down)
        assert screen.detail.startswith("index · 18 Oct · succeeded")
        await screen.press_keys(up, up)
        assert screen.detail.startswith("dump · 18 Oct")


async def test_page_home_and_end_keys(tmp_path):
    jobs = "".join(f"  job{n:02}: {{command: x}}\n" for n in range(60))
    async with TuiFixture(tmp_path, f"jobs:\n{jobs}").open_screen() as screen:
        page = len(screen.jobs)
        for key, number in [("pagedown", page), ("G", 59), ("pageup", 59 - page), ("g", 0)]:
            await screen.press_keys(key)
            assert screen.selected == f"job{number:02}"
            assert screen.selected in screen.jobs
        await screen.press_keys("end")
        assert screen.jobs[-1] == "job59"
        await screen.press_keys("home")
        assert screen.jobs[0] == "job00"


@pytest.mark.parametrize(("left", "right"), [("left", "right"), ("h", "l")])
async def test_viewport_follows_selected_entry(shop, left, right):
    async with shop.open_screen(job="fx") as screen:
        assert "expected 01:00" in screen.detail
        await screen.press_keys(left)
        assert "succeeded, ran 00:00" in screen.detail
        await screen.press_keys(*[right] * 6)
        assert "expected 06:00" in screen.detail
        assert screen.get_glyph("fx", "20 06:00") == "░"


@pytest.mark.parametrize(("earlier", "later"), [("H", "L"), ("shift+left", "shift+right")])
async def test_pan_stops_following_now_until_reset(shop, earlier, later):
    async with shop.open_screen() as screen:
        start = screen.navigator.grid.start
        await screen.press_keys(earlier)
        assert screen.navigator.grid.start < start
        await screen.press_keys(later)
        await screen.poll_changes("20 03:00")
        assert screen.navigator.grid.start == start
        assert "n for now" in screen.trail
        await screen.press_keys("n")
        assert screen.navigator.grid.start > start
        assert "▼" in screen.text


async def test_zoom_spans_30_seconds_to_month_anchored_at_selection(shop):
    async with shop.open_screen(job="fx") as screen:
        await screen.press_keys("left")
        cell = screen.navigator.grid.get_cell_index(start := parse_test_time("20 00:00"))
        for key in "++==+++---_______----":
            await screen.press_keys(key)
            assert screen.navigator.grid.get_cell_index(start) == cell
            if key == "+" and "30 s" in screen.text:
                narrowest_grid = screen.navigator.grid
        assert narrowest_grid.end - narrowest_grid.start == pytest.approx(45, rel=0.35)
        assert screen.navigator.grid.end - screen.navigator.grid.start >= 31 * 86400


async def test_go_to_time_prompt(shop):
    async with shop.open_screen(job="fx") as screen:
        await screen.submit_text("tsoon")
        assert "not a time" in screen.lines[-1]
        await screen.press_keys("ctrl+u")
        await screen.submit_text("yesterday 07:02")
        assert "succeeded, ran Mon 07:00" in screen.detail
        assert screen.get_glyph("fx", "19 07:00") == "▇"


async def test_bracket_keys_select_adjacent_failures(shop):
    shop.insert_run("fx", "18 03:30", 1, "failed")
    shop.insert_run("fx", "19 09:30", 1, "timeout")
    async with shop.open_screen(job="fx") as screen:
        for key, expected in [
            ("[", "timed out"),
            ("[", "failed, ran Sun 03:30"),
            ("]", "timed out"),
        ]:
            await screen.press_keys(key)
            assert expected in screen.detail
        await screen.press_keys("]")
        assert "No later failure" in screen.lines[-1]


async def test_downstream_list_opens_selected_entry(shop):
    async with shop.open_screen() as screen:
        await screen.press_keys("d")
        assert re.findall(r"(\w+) +~(\S+)", screen.text) == [
            ("index", "00:30"),
            ("report", "01:00"),
            ("mail", "01:40"),
        ]
        await screen.press_keys("down", "enter")
        assert (screen.selected, "dump → report" in screen.trail) == ("report", True)
        await screen.press_keys("escape", "G", "d")
        assert "No job depends on fx" in screen.lines[-1]


async def test_upcoming_list_shows_countdown_and_via(shop):
    async with shop.open_screen() as screen:
        await screen.press_keys("u")
        assert re.search(r"index +~00:30 +in 20m +30m +dump", screen.lines[3])
        await screen.press_keys("down", "enter")
        assert screen.detail.startswith("fx · 20 Oct · expected 01:00")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("DUMP", ["dump"]),
        ("money", ["fx"]),
        ("storage", ["dump"]),
        ("running", ["dump"]),
        ("region", ["report"]),
        ("name:r", ["prices", "report"]),
        ("tag:db running", ["dump"]),
        ("q", []),
    ],
)
async def test_filter_selects_matching_jobs(shop, query, expected):
    async with shop.open_screen(job="mail") as screen:
        await screen.submit_text(f"/{query}")
        assert screen.jobs == expected
        assert screen.selected == expected[0] if expected else "No job matches" in screen.text


async def test_escape_cancels_filter_prompt(shop):
    async with shop.open_screen(job="mail") as screen:
        before = screen.text
        await screen.press_keys("/", "f", "y", "backspace")
        assert screen.jobs == ["fx"]
        await screen.press_keys("escape")
        assert screen.text == before


async def test_problem_key_reveals_filtered_job(shop):
    async with shop.open_screen() as screen:
        await screen.press_keys("!")
        assert "No problems" in screen.lines[-1]
        shop.insert_run("fx", "20 00:06", 1, "failed")
        await screen.poll_changes()
        await screen.submit_text("/dump")
        await screen.press_keys("!")
        assert screen.detail.startswith("fx · 20 Oct · failed")


async def test_sort_key_cycles_through_orders(shop):
    shop.insert_run("fx", "20 00:06", 1, "failed")
    async with shop.open_screen() as screen:
        tree, orders = screen.jobs, []
        for _ in range(4):
            await screen.press_keys("s")
            orders.append(screen.jobs)
            assert screen.selected == "dump"
        assert orders[0][:2] == ["fx", "dump"]
        assert orders[1][0] == "index" and orders[1][-1] == "dump"
        assert orders[2:] == [sorted(tree), tree]


async def test_zone_key_cycles_through_timezones(tmp_path, monkeypatch):
    import tzlocal

    monkeypatch.setenv("TZ", "Asia/Kolkata")
    tzlocal.reload_localzone()
    async with TuiFixture(
        tmp_path, "timezone: Europe/Berlin\njobs: {a: {command: x}}"
    ).open_screen() as screen:
        for expected in ("05:40:00 IST", "00:10:00 UTC", "02:10:00 CEST"):
            await screen.press_keys("z")
            assert expected in screen.lines[0]
    monkeypatch.undo()
    tzlocal.reload_localzone()


async def test_help_lists_all_bindings(shop):
    async with shop.open_screen() as screen:
        text = ""
        for key in ("?", "pagedown", "pagedown", "pagedown"):
            await screen.press_keys(key)
            text += screen.text
        assert all(binding.description in text for binding in get_bindings(TimelinePage))
        await screen.press_keys("?")
        assert screen.selected == "dump"


@pytest.mark.parametrize("key", ["q", "ctrl+c"])
async def test_quit_keys_exit_app(shop, key):
    async with shop.open_screen() as screen:
        await screen.pilot.press("u", key)
        await screen.pilot.pause()
        assert screen.app.return_code == 0


async def test_palette_saves_theme_selects_job_and_invokes_binding(shop):
    async with shop.open_screen() as screen:

        def is_highlighted(name):
            option = screen.app.screen.query_one("CommandList").highlighted_option
            return option and option.hit.text == name

        for name, is_applied in {
            "Theme: light": lambda: "Theme: light, saved as the default" in screen.text,
            "Job: mail": lambda: screen.selected == "mail",
            "Upcoming starts": lambda: "STARTS" in screen.text,
        }.items():
            await screen.press_keys("ctrl+p", *name[:11])
            await screen.pilot.pause(0.3)  # Textual gathers results on a timer
            await screen.wait_until(lambda name=name: is_highlighted(name))
            await screen.press_keys("enter")
            await screen.wait_until(is_applied)
        assert next(iter(screen.strips[1])).style.bgcolor.name == "#ffffff"
        assert themes.load_saved_theme().name == "light"


async def test_mouse_click_double_click_and_wheel(shop):
    from textual.events import MouseScrollDown

    async with shop.open_screen() as screen:
        x = screen.navigator.layout.label_width + screen.navigator.grid.get_cell_index(
            parse_test_time("19 23:02")
        )
        y = screen.lines.index(screen.get_row("fx"))
        await screen.pilot.click(offset=(x, y))
        await screen.wait_until_idle()
        assert screen.detail.startswith("fx · 19 Oct · succeeded, ran 23:00")
        await screen.pilot.double_click(offset=(5, screen.lines.index(screen.get_row("dump"))))
        await screen.wait_until_idle()
        assert "─ log" in screen.text
        await screen.press_keys("escape")
        screen.app.post_message(MouseScrollDown(None, 5, 5, 0, 0, 0, False, False, False))
        await screen.wait_until_idle()
        assert screen.selected == "report"


@pytest.mark.parametrize("page", [TimelinePage, RunDetailPage])
def test_manual_lists_all_bindings(page):
    manual = (Path(__file__).parents[2] / "docs/timeline.md").read_text()
    assert [
        binding.label
        for binding in get_bindings(page)
        if f"`{binding.label.split()[0]}`" not in manual
    ] == []


async def test_type_ahead_reaches_help_page(shop):
    async with shop.open_screen() as screen:
        for key in ("?", "down", "?"):  # queued together, so that one frame handles all three
            screen.app.send_input(key)
        await screen.wait_until_idle()
        assert screen.selected == "dump"
