"""Deadlines and estimated ranges on the lanes."""

import pytest

from tests.support.timeline import (
    TuiFixture,
    set_report_deadline,
)


@pytest.mark.parametrize(
    ("deadline", "glyph", "indicator"), [("02:30", "┃", "◌"), ("01:20", "╋", "‼")]
)
async def test_deadline_is_marked_on_lane(shop, deadline, glyph, indicator):
    set_report_deadline(shop, deadline)
    async with shop.open_screen(job="report") as screen:
        assert screen.get_glyph("report", f"20 {deadline}") == glyph
        assert screen.get_row("report")[1] == indicator and f"deadline {deadline}" in screen.detail
        await screen.press_keys("left")  # a past run also has a deadline marker
        assert screen.get_glyph("report", f"19 {deadline}") == glyph


async def test_ghost_tail_covers_estimated_range(tmp_path):
    config = 'jobs: {job: {schedule: "0 1 * * *", external: true, deadline: "02:30"}}'
    fixture = TuiFixture(tmp_path, config)
    for day, minutes in enumerate([40, 60, 60, 60, 60, 60, 60, 60, 60, 120], 10):
        fixture.insert_run("job", f"{day} 01:00", minutes)
    async with fixture.open_screen((160, 48)) as screen:
        times = ["01:55", "02:15", "02:30", "02:55", "03:30"]
        assert [screen.get_glyph("job", f"20 {time}") for time in times] == [*"░╌╏╌ "]
        assert "ends 01:39 to 03:03" in screen.detail
        assert "job may miss 02:30" in screen.problems[0]
