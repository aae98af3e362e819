from datetime import date

import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.runner.actions import get_rejection_reason
from pyscheduler.schedule.forecast.window import find_entries_in_window
from tests.support.configs import HOUR, format_entries, parse_test_time

CHAIN = """
dump: {schedule: "15 2 * * *"}
index: {depends_on: dump}
report: {depends_on: index, schedule: "0 3 * * *"}
cron: {schedule: "0 1 * * *", external: true}
"""
MANAGED_JOBS = "dump", "index", "report"


@pytest.fixture
def failed_chain(create_simulation):
    simulation = create_simulation(CHAIN)
    simulation.failing_jobs = {"dump"}
    simulation.run_until("09:00").failing_jobs = set()
    return simulation


def test_rerun_matches_failed_firing_and_releases_followers(failed_chain):
    result = failed_chain.perform_action("run", "dump", note="disk is back")
    assert [ref.job for ref in result.followers] == ["index", "report"]
    pending_entries = find_entries_in_window(
        failed_chain.build_forecaster(),
        failed_chain.now,
        failed_chain.now + HOUR,
        MANAGED_JOBS,
        overdue=True,
    )
    assert format_entries(pending_entries) == [
        "dump 09:00, due",
        "index 09:00 via dump",
        "report 09:00 via index",
    ]
    assert failed_chain.run_until("10:00").format_runs()[1:] == [
        "dump 09:00 for 02:15",
        "index 09:01",
        "report 09:02 for 03:00",
    ]
    (event,) = failed_chain.build_forecaster().snapshot.get_all_events()
    assert (event.kind, event.note, event.run_date) == ("run", "disk is back", date(2027, 3, 2))
    assert event.who


def test_request_closes_when_run_starts_and_stays_stored(failed_chain):
    failed_chain.perform_action("run", "dump")
    (request,) = failed_chain.build_forecaster().snapshot.get_open_requests("dump")
    snapshot = failed_chain.run_until("10:00").build_forecaster().snapshot
    assert snapshot.get_open_requests("dump") == []
    assert snapshot.find_request_for_run(snapshot.find_latest_run("dump")) == request


def test_rerun_after_midnight_targets_failed_run_date(failed_chain):
    assert failed_chain.run_until("3 01:00").perform_action("run", "dump").entries[
        0
    ].run_date == date(2027, 3, 2)


@pytest.mark.parametrize(("downstream", "jobs"), [(False, ["dump"]), (True, list(MANAGED_JOBS))])
def test_completed_followers_rerun_only_with_downstream_flag(create_simulation, downstream, jobs):
    simulation = create_simulation(CHAIN).run_until("09:00")
    simulation.perform_action("run", "dump", downstream=downstream)
    assert [run.job for run in simulation.run_until("10:00").read_runs()[3:]] == jobs


def test_failed_rerun_blocks_followers_until_success(create_simulation):
    simulation = create_simulation(CHAIN).run_until("09:00")
    simulation.failing_jobs = {"dump"}
    simulation.perform_action("run", "dump", downstream=True)
    simulation.run_until("10:00").failing_jobs = set()
    simulation.perform_action("run", "dump")
    assert [run.job for run in simulation.run_until("11:00").read_runs()[3:]] == [
        "dump",
        *MANAGED_JOBS,
    ]


def test_manual_run_before_firing_does_not_consume_firing(create_simulation):
    simulation = create_simulation(CHAIN, dump=0.01).run_until("02:14:58")
    simulation.perform_action("run", "dump")
    assert [run.scheduled_for for run in simulation.run_until("02:30").read_runs("dump")] == [
        None,
        parse_test_time("02:15"),
    ]
    assert len(simulation.read_runs("index")) == 1


def test_blocked_follower_can_be_forced(failed_chain):
    failed_chain.perform_action("run", "index")
    assert failed_chain.run_until("10:00").format_runs()[1:] == [
        "index 09:00",
        "report 09:01 for 03:00",
    ]


def test_manual_run_ignores_own_hold_but_not_follower_hold(failed_chain):
    for job in ("dump", "index"):
        failed_chain.perform_action("hold", job)
    failed_chain.perform_action("run", "dump")
    assert failed_chain.run_until("10:00").format_runs()[1:] == ["dump 09:00 for 02:15"]


def test_only_failed_params_are_rerun(create_simulation):
    clocks = ", ".join(f'{{cron: "0 {n} * * *", params: {{n: {n}}}}}' for n in (1, 2))
    simulation = create_simulation(f"a: {{schedule: [{clocks}]}}")
    simulation.failing_jobs = {"a"}
    simulation.run_until("01:30").failing_jobs = set()
    simulation.run_until("03:00").perform_action("run", "a")
    assert simulation.run_until("04:00").format_runs()[2:] == ["a 03:00 for 01:00 1"]


def test_mark_releases_followers_and_adds_no_duration_sample(failed_chain):
    failed_chain.perform_action("mark", "dump", "success")
    assert failed_chain.run_until("10:00").format_runs()[2:] == [
        "index 09:00",
        "report 09:01 for 03:00",
    ]
    assert failed_chain.build_forecaster().get_median_duration("dump") is None


def test_mark_cancels_request(failed_chain):
    failed_chain.perform_action("run", "dump")
    failed_chain.perform_action("mark", "dump", "failed")
    assert failed_chain.run_until("10:00").launch_specs[1:] == []


def test_ack_is_recorded(failed_chain):
    failed_chain.perform_action("ack", "dump")
    assert failed_chain.build_forecaster().snapshot.get_last_ack_time("dump") == parse_test_time(
        "09:00"
    )


@pytest.mark.parametrize(
    ("kind", "job", "options", "expected_message"),
    [
        ("run", "dmup", {}, "did you mean 'dump'"),
        ("run", "cron", {}, "is external"),
        ("run", "dump", {}, "already running"),
        ("run", "index", {"run_date": date(2027, 3, 3)}, "run date 2027-03-03 is in the future"),
        ("mark", "dump", {}, "in progress"),
        ("kill", "index", {}, "not running"),
        ("release", "dump", {}, "not held"),
    ],
)
def test_rejected_action_has_reason_and_records_no_event(
    create_simulation, kind, job, options, expected_message
):
    simulation = create_simulation(CHAIN).run_until("02:15:30")
    assert expected_message in get_rejection_reason(
        kind, simulation.build_forecaster(), job, **options
    )
    with pytest.raises(PyschedError, match=expected_message):
        simulation.perform_action(kind, job, *["success"] * (kind == "mark"), **options)
    assert simulation.build_forecaster().snapshot.get_all_events() == []
