"""Random configs with queues, `per: run` and `trigger: any`, compared with their forecast."""

from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from tests.support.configs import HOUR, format_test_time
from tests.support.random_queues import compare_forecast_with_runner


def test_start_times_and_via_match_forecast(tmp_path):
    totals = compare_forecast_with_runner(tmp_path, range(24))
    assert min(totals.values()) >= 20, totals


def test_late_upstream_queues_follower_of_otherwise_idle_chain(create_simulation):
    jobs = """
        extract: {schedule: "0 * * * *", overlap: allow}
        load: {depends_on: {job: extract, per: run}}
    """
    simulation = create_simulation(jobs, extract=10, load=40).run_until("02:55")
    simulation.simulate_outage_until("03:50").run_until("03:51")
    snapshot = simulation.build_forecaster().snapshot
    forecaster = QueueForecaster(simulation.config, snapshot)
    entries = find_entries_in_window(forecaster, snapshot.now, snapshot.now + 2 * HOUR, ["load"])
    assert [(format_test_time(entry.start), entry.queued_behind) for entry in entries] == [
        ("04:00", None),
        ("04:40", "load"),
        ("05:20", "load"),
    ]
