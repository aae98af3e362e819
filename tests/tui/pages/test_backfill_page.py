"""The backfill page."""

import time

from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from tests.support.recording import read_rows
from tests.support.timeline import TuiFixture


async def test_failed_dates_are_rerun_with_followers_in_three_keys(tmp_path):
    firing = (time.time() - 6 * HOUR) // HOUR * HOUR
    config = f"""
        jobs:
          load: {{schedule: "0 {time.gmtime(firing).tm_hour} * * *", command: "true"}}
          check: {{depends_on: load, command: "true"}}
    """
    fixture = TuiFixture(tmp_path, config)
    fixture.now = time.time()
    for age, state in enumerate(["success", "failed", "success", "failed"]):
        fixture.insert_run("load", firing - age * DAY, 1, state)
    async with fixture.open_screen() as screen:
        await screen.press_keys("B", "d")
        assert "Backfill 2 failed runs of load" in screen.text
        assert "each followed by check" in screen.text
        await screen.press_keys("y")
        await screen.wait_until(
            lambda: any(row[0] for row in read_rows(fixture.store, "closed_at", "backfills"))
        )
    assert [row["job"] for row in read_rows(fixture.store)][4:] == ["load", "check"] * 2
