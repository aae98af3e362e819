"""Scheduled holds under the real dispatcher."""

from tests.support.configs import HOUR, parse_test_time


def test_scheduled_hold_skips_firings_and_defers_followers(create_simulation):
    jobs = 'poll: {schedule: "0 * * * *"}\ndump: {schedule: "0 2 * * *"}\nindex: {depends_on: dump}'
    simulation = create_simulation(jobs)
    for job in ("poll", "index"):
        simulation.perform_action("hold", job, start=parse_test_time("01:30"), seconds=2 * HOUR)
    runs = simulation.run_until("04:30").format_runs()
    assert runs == ["poll 01:00", "dump 02:00", "index 03:30", "poll 04:00"]
