"""The problem list, and navigation to root causes."""

import pytest

from tests.support.timeline import (
    TuiFixture,
    build_overrun_fixture,
)


@pytest.mark.parametrize(("size", "filler_count"), [((80, 24), 0), ((80, 24), 300), ((60, 15), 0)])
async def test_initial_screen_shows_root_cause_and_two_keys_open_log(tmp_path, size, filler_count):
    async with build_overrun_fixture(tmp_path, filler_count).open_screen(size) as screen:
        assert " ".join(" ".join(screen.problems).split()) == (
            "‼ sales-report will miss 03:30: ends 03:57, "
            "waiting on nightly-database-dump (running 2h, usually 1h)"
        )
        assert "1 will miss" in screen.lines[0]
        await screen.press_keys("!", "enter")
        assert "waiting for a lock on orders" in screen.text


async def test_truncated_problem_names_root_job(tmp_path):
    fixture = build_overrun_fixture(tmp_path, filler_count=30)
    extra_jobs = """\
  warehouse-extract-orders: {schedule: "0 1 * * *"}
  finance-summary: {depends_on: warehouse-extract-orders, deadline: "02:00"}
"""
    fixture.write_config(fixture.config.read_text() + extra_jobs)
    fixture.insert_run("warehouse-extract-orders", "20 01:00", 1, "failed")
    async with fixture.open_screen() as screen:
        assert len(screen.problems) == 3
        assert screen.problems[2] == (
            " ‼ sales-report will miss 03:30, because of nightly-database-dump"
        )


async def test_problem_key_cycles_through_root_causes_only(shop):
    shop.finish_run("dump", "failed")
    shop.insert_run("fx", "20 00:06", 1, "failed")
    async with shop.open_screen(job="mail") as screen:
        assert "2 failed" in screen.lines[0]
        visited = []
        for _ in range(3):
            await screen.press_keys("!")
            [marked] = [line for line in screen.problems if line.startswith("▌")]
            visited.append((screen.selected, marked.split()[1]))
        assert visited == [("dump", "dump"), ("fx", "fx"), ("dump", "dump")]
        await screen.press_keys("down")
        assert not any(line.startswith("▌") for line in screen.problems)


async def test_problem_list_scrolls_to_selected_problem(tmp_path):
    fixture = TuiFixture(tmp_path)
    for number in range(16):
        fixture.insert_run(f"job{number}", "20 00:00", 1, "failed")
    async with fixture.open_screen() as screen:
        assert len(screen.problems) == 3
        await screen.press_keys(*"!!!!!")
        assert screen.problems[0].startswith("▌✖ job12 failed") and screen.selected == "job12"


@pytest.mark.parametrize("size", [(80, 24), (44, 12)])
@pytest.mark.parametrize("state", ["running", "failed"])
async def test_initial_screen_shows_when_to_rerun(tmp_path, size, state):
    fixture = build_overrun_fixture(tmp_path, filler_count=30)
    fixture.write_config(fixture.config.read_text().replace("03:30", "06:45"))
    fixture.now += 110 * 60
    if state == "failed":
        fixture.finish_run("nightly-database-dump", state)
    async with fixture.open_screen(size) as screen:
        text = " ".join(" ".join(screen.problems).split())
        assert "sales-report may miss 06:45" in text
        assert "rerun nightly-database-dump by 05:00" in text
