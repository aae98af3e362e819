"""A config edit drops nothing: a pending entry runs under the new definition, or is skipped."""

from dataclasses import replace

import pytest

from pyscheduler.runner import request_runner
from pyscheduler.runner.dispatcher import Dispatcher
from pyscheduler.runner.job_ownership import JobOwnership
from pyscheduler.schedule.forecast.window import find_entries_in_window
from tests.support.configs import HOUR, format_entries, format_test_time
from tests.support.simulation import build_config

JOBS = """
check: {schedule: "0 1 * * *"}
export: {schedule: "0 1 * * *"}
backup: {schedule: "0 2 * * *", depends_on: [export]}
purge: {schedule: "0 3 * * *", depends_on: [backup]}
"""


def edit_config(simulation, jobs):
    simulation.config = build_config(jobs)
    simulation.dispatcher.set_config(simulation.config)
    return simulation.run_until(0)


def format_pending_entries(simulation):
    forecaster, now = simulation.build_forecaster(), simulation.now
    return format_entries(find_entries_in_window(forecaster, now, now, overdue=True))


def read_skip_reasons(simulation):
    return {run.job: run.reason for run in simulation.read_runs() if run.state == "skipped"}


@pytest.mark.parametrize(
    ("old", "new"), [("[export]", "[export, check]"), ('"0 2 * * *"', '"0 2,22 * * *"')]
)
def test_waiting_firing_runs_under_new_definition(create_simulation, old, new):
    simulation = create_simulation(JOBS, export=90).run_until("02:10")
    edit_config(simulation, JOBS.replace(old, new))
    assert simulation.run_until("04:00").format_runs("backup", "purge") == [
        "backup 02:30 for 02:00",
        "purge 03:00",
    ]


def test_queued_firing_stays_in_forecast_through_two_edits(create_simulation):
    jobs = 'a: {schedule: "0 * * * *"}'
    simulation = create_simulation(jobs, a=90).run_until("02:10")
    edit_config(simulation, jobs.replace("* * * *", "* * 1-6 *")).run_until("02:15")
    edit_config(simulation, jobs)
    assert format_pending_entries(simulation) == ["a 02:00, queued"]
    assert simulation.run_until("02:40").format_runs() == ["a 01:00", "a 02:30 for 02:00, running"]


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ('"0 2 * * *"', '"30 1 * * *"', "changed"),
        ('"0 2 * * *"', '"0 2 * * sun"', "changed"),
        ("[export]", "[export], enabled: false", "disabled"),
    ],
)
def test_waiting_firing_that_cannot_run_is_skipped_with_follower(
    create_simulation, old, new, change
):
    simulation = create_simulation(JOBS, export=180).run_until("03:10")
    edit_config(simulation, JOBS.replace(old, new)).run_until("06:00")
    assert read_skip_reasons(simulation) == {
        "backup": f"the job was {change} before it could start",
        "purge": "backup was skipped",
    }
    assert len(simulation.read_runs("backup", "purge")) == 2


@pytest.mark.parametrize("is_restarted", [False, True])
def test_waiting_firing_of_removed_job_is_skipped(create_simulation, is_restarted):
    simulation = create_simulation(JOBS, export=180).run_until("02:10")
    ownership = JobOwnership(simulation.config, simulation.store)
    ownership.claim_jobs(simulation.connection, simulation.now)
    config = replace(build_config(JOBS.partition("backup")[0]), path=simulation.config.path)
    if is_restarted:
        simulation.restart_dispatcher(config)
    else:
        simulation.dispatcher.set_config(config)
    simulation.run_until(0)
    assert read_skip_reasons(simulation) == {"backup": "the job was removed before it could start"}


def test_firing_during_downtime_is_caught_up_after_edit(create_simulation):
    simulation = create_simulation(JOBS).run_until("01:30").simulate_outage_until("02:30")
    simulation.restart_dispatcher(build_config(JOBS.replace("[export]", "[export, check]")))
    assert simulation.run_until("02:40").format_runs("backup") == ["backup 02:30 for 02:00"]


def test_firing_moved_during_downtime_is_skipped_and_new_one_is_caught_up(create_simulation):
    simulation = create_simulation(JOBS).run_until("01:30").simulate_outage_until("02:30")
    simulation.restart_dispatcher(build_config(JOBS.replace("0 2", "15 2")))
    assert simulation.run_until("04:00").format_runs("backup", "purge") == [
        "backup 02:30 for 02:00, skipped",
        "backup 02:30 for 02:15",
        "purge 03:00",
    ]


def test_follower_released_during_downtime_runs_after_edit(create_simulation):
    jobs = JOBS + 'feed: {schedule: "0 4 * * *", external: true}\nload: {depends_on: [feed]}'
    simulation = create_simulation(jobs).run_until("03:30")
    simulation.record_external_run("feed", "04:00", "04:05")
    simulation.simulate_outage_until("05:00")
    simulation.restart_dispatcher(build_config(jobs.replace("[feed]", "[feed, check]")))
    assert simulation.run_until("06:00").format_runs("load") == ["load 05:00"]


@pytest.mark.parametrize(
    "schedule", ['"30 0 * * *"', '"0 1 * * sun"', '"0 1 * * *", enabled: false']
)
def test_follower_of_running_upstream_runs_after_upstream_is_edited(create_simulation, schedule):
    jobs = "export: {schedule: %s}\nload: {depends_on: export}"
    simulation = create_simulation(jobs % '"0 1 * * *"', export=60).run_until("01:30")
    edit_config(simulation, jobs % schedule)
    assert simulation.run_until("03:00").format_runs() == ["export 01:00", "load 02:00"]


def test_removing_failed_dependency_starts_only_latest_blocked_date(create_simulation):
    simulation = create_simulation(JOBS)
    simulation.failing_jobs = {"export"}
    edit_config(simulation.run_until("3 02:30"), JOBS.replace("[export]", "[check]"))
    assert simulation.run_until("3 02:40").format_runs("backup") == [
        "backup 3 02:30 for 02:00, skipped",
        "backup 3 02:30 for 3 02:00",
    ]


def replace_schedule_during_outage(create_simulation, old, new, end):
    jobs = 'a: {schedule: "%s"}'
    simulation = create_simulation(jobs % old).run_until("01:30").simulate_outage_until(end)
    return simulation.restart_dispatcher(build_config(jobs % new)).run_until(0)


def test_each_firing_of_schedule_replaced_during_downtime_is_recorded(create_simulation):
    simulation = replace_schedule_during_outage(
        create_simulation, "0 * * * *", "0 2 * * *", "04:30"
    )
    assert simulation.format_runs()[1:] == [
        "a 04:30 for 03:00, skipped",
        "a 04:30 for 04:00, skipped",
        "a 04:30 for 02:00, running",
    ]


@pytest.mark.parametrize("new", ["30 23 * * *", "0 0-11 * * *"])
def test_one_skip_states_range_of_firings_in_long_downtime(create_simulation, new):
    simulation = replace_schedule_during_outage(create_simulation, "0 * * * *", new, "20:30")
    (range_skip,) = [run for run in simulation.read_runs() if "every firing" in (run.reason or "")]
    assert format_test_time(range_skip.scheduled_for).startswith("09:00")
    assert " 20:30 UTC that only its former schedule has" in range_skip.reason


def test_unchanged_schedule_gets_no_range_skip(create_simulation):
    jobs = 'a: {schedule: "0 * * * *"}\nb: {schedule: "0 * * * *"%s}'
    simulation = create_simulation(jobs % "").run_until("01:30").simulate_outage_until("20:30")
    simulation.restart_dispatcher(build_config(jobs % ", depends_on: a")).run_until(0)
    assert not any("every firing" in (run.reason or "") for run in simulation.read_runs())


def test_follower_keeps_added_date_after_upstream_is_edited(create_simulation, monkeypatch):
    monkeypatch.setattr(request_runner, "ensure_request_started", lambda *_: False)
    jobs = "export: {schedule: '0 %d 1 1 *'}\nload: {depends_on: {job: export, run_date: -1}}"
    simulation = create_simulation(jobs % 1).run_until("01:00")
    simulation.perform_action("run", "export")
    simulation.run_until("3 01:00").perform_action("hold", "load", seconds=2 * HOUR)
    simulation.perform_action("run", "export")
    edit_config(simulation.run_until("3 01:30"), jobs % 2)
    assert "load 3 03:00" in simulation.run_until("3 04:00").format_runs("load")


def test_config_that_only_monitors_job_leaves_its_pending_entries(create_simulation, tmp_path):
    simulation = create_simulation(JOBS, export=180)
    (path := tmp_path / "runner.yaml").touch()
    simulation.restart_dispatcher(replace(simulation.config, path=path))
    ownership = JobOwnership(simulation.config, simulation.store)
    ownership.claim_jobs(simulation.connection, simulation.now)
    config = build_config('backup: {schedule: "0 2 * * *", external: true}')
    monitor = Dispatcher(
        config, simulation.store, simulation, "daemon", clock=lambda: simulation.now
    )
    for time in ("02:10", "02:20", "03:10"):
        assert monitor.dispatch_due_runs(simulation.run_until(time).connection) == []
    assert simulation.run_until("05:00").format_runs("backup") == ["backup 04:00 for 02:00"]


def test_pending_retry_runs_after_job_is_enabled_again(create_simulation):
    jobs = "a: {schedule: '0 1 * * *', retries: {count: 1, delay: 2h}, enabled: %s}"
    simulation = create_simulation(jobs % "true")
    simulation.failing_jobs = {"a"}
    edit_config(simulation.run_until("01:30"), jobs % "false").run_until("04:00")
    simulation.failing_jobs = set()
    edit_config(simulation, jobs % "true").run_until("05:00")
    assert simulation.format_runs() == ["a 01:00, failed", "a 04:00 for 01:00"]


def test_follower_of_earlier_date_runs_for_date_that_upstream_edit_has_moved(create_simulation):
    jobs = "export: {schedule: '0 1 * * %s'}\nload: {depends_on: {job: export, run_date: -1}}"
    simulation = create_simulation(jobs % "*").run_until("3 00:30")
    simulation.perform_action("hold", "load", seconds=5 * HOUR)
    edit_config(simulation.run_until("3 02:00"), jobs % "sun").run_until("3 08:00")
    assert simulation.format_runs("load")[-1] == "load 3 05:30"
