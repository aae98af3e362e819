"""The zoom at the opening, and after `!`."""

from tests.support.timeline import TuiFixture, parse_test_time

PIPELINE_CONFIG = """
defaults: {external: true}
jobs:
  extract: {schedule: "0 20 * * *"}
  transform: {depends_on: extract}
  publish: {depends_on: transform}
"""


def build_pipeline_fixture(directory, last_state, filler_count=0):
    """Build a pipeline of three 8-second runs, which ended four hours ago."""
    filler = "".join(f"  other{n}: {{schedule: '30 0 * * *'}}\n" for n in range(filler_count))
    fixture, start = TuiFixture(directory, PIPELINE_CONFIG + filler), parse_test_time("19 20:00")
    for index, job in enumerate(["extract", "transform", "publish"]):
        fixture.insert_run(job, start + 8 * index, 8 / 60, last_state if index == 2 else "success")
    return fixture


async def test_opening_zoom_fits_pipeline_of_seconds(tmp_path):
    async with build_pipeline_fixture(tmp_path, "success").open_screen() as screen:
        lanes = [screen.get_lane(job) for job in screen.jobs]
        first, second, third = (lane.index("▇") for lane in lanes)
        assert first < second < third and all(lane.count("▇") >= 2 for lane in lanes)
        assert "20:00:30" in screen.text
        await screen.press_keys("n")
        assert "6 hours" in screen.text


async def test_problem_key_fits_pipeline_of_seconds(tmp_path):
    async with build_pipeline_fixture(tmp_path, "failed", 5).open_screen() as screen:
        assert "6 hours" in screen.text
        await screen.press_keys("!")
        assert screen.get_lane("publish").count("▚") >= 2
        assert screen.get_lane("extract").count("▇") >= 2


async def test_opening_zoom_widens_until_runs_are_visible(tmp_path):
    config = "jobs: {backup: {external: true, schedule: '0 16 * * *'}}"
    fixture = TuiFixture(tmp_path, config)
    fixture.insert_run("backup", "19 16:00", 60)
    async with fixture.open_screen() as screen:
        assert "1 day" in screen.text and "▇" in screen.get_lane("backup")
