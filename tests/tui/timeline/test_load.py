"""The load row."""

from random import Random

from tests.support.timeline import TuiFixture, parse_test_time


def get_load_at(screen, time):
    navigator = screen.navigator
    return navigator.get_load().values[navigator.grid.get_cell_index(parse_test_time(time))]


async def test_load_counts_past_and_forecast_runs_of_the_filter(shop):
    async with shop.open_screen() as screen:
        times = ["19 22:05", "19 22:45", "19 23:45", "20 00:02", "20 00:31", "20 01:02", "20 03:30"]
        # At 00:30, `index` starts as `dump` ends.
        assert [get_load_at(screen, time) for time in times] == [2, 0, 1, 2, 1, 2, 0]
        assert "peak 2" in screen.text
        await screen.submit_text("/tag:money")
        assert [get_load_at(screen, time) for time in times] == [1, 0, 0, 1, 0, 1, 0]


async def test_load_equals_peak_overlap_as_runs_arrive(tmp_path):
    fixture, random, runs = TuiFixture(tmp_path), Random(5), []
    origin = parse_test_time("19 22:00")

    def insert_runs(indexes):
        new_runs = [(f"job{n}", random.randrange(100), random.randint(1, 25)) for n in indexes]
        fixture.insert_runs(
            [
                (job, origin + 60 * start, minutes, "success", None)
                for job, start, minutes in new_runs
            ]
        )
        runs.extend(new_runs)

    insert_runs(range(12))
    async with fixture.open_screen((80, 24)) as screen:
        for _ in range(2):
            grid = screen.navigator.grid
            expected = [0] * grid.cell_count
            for minute in (step / 2 for step in range(260)):
                cell = grid.get_cell_index(origin + 60 * minute)
                jobs = {job for job, start, minutes in runs if start <= minute < start + minutes}
                expected[cell] = max(expected[cell], len(jobs))
            assert screen.navigator.get_load().values == expected
            insert_runs(range(6))
            await screen.poll_changes()
