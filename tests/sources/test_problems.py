"""The problems and forecasts of synced jobs: outages, unseen time and unknown outcomes."""

import pytest

from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.runner.tick import run_tick
from tests.support.commands import run_cli, run_cli_json
from tests.support.timeline import TuiFixture, parse_test_time

START = parse_test_time("20 02:00")
FOLLOWER = "jobs: {publish: {command: 'true', depends_on: {job: remote/dump, on: %s}}}"


def get_kinds(project, now):
    return [problem.kind for problem in project.get_problems(parse_test_time(now))]


def get_status(project, job, now):
    with open_monitor(project.workspace, parse_test_time(now)) as monitor:
        return monitor.get_status(job)


def test_outage_is_one_problem_whatever_it_delays(scheduler, project):
    for number in range(5):
        scheduler.set_job(f"job-{number}", "0 * * * *", {"deadline": "10m"})
        scheduler.report_run(f"job-{number}", "success", START - 3600)
    scheduler.report_run("job-0", "running", START, None)
    jobs = "jobs: {publish: {external: true, depends_on: remote/job-1, deadline: 30m}}"
    project.write_config(scheduler.settings, jobs)
    project.sync_once(START + 10)
    scheduler.update_state(error="connection refused")
    project.sync_once(START + 40)
    for now in ("20 02:05", "20 02:40", "20 03:10", "23 09:00"):
        assert get_kinds(project, now) == ["source_down"]
    assert get_status(project, "remote/job-2", "23 09:30").condition not in ("missed", "late")
    headline = run_cli("status", "--now", "2026-10-20T02:05Z").stdout.splitlines()[0]
    assert headline.startswith("CRITICAL: source remote is down: connection refused; last synced")


def test_failure_seen_before_an_outage_stays_a_problem(scheduler, project):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "failed", START)
    project.sync_once(START + 100)
    assert get_kinds(project, "20 09:00") == ["source_down", "failed"]


@pytest.mark.parametrize(("extra_yaml", "seconds"), [("", 90), ("tick_every: 15m", 2700)])
def test_source_is_down_after_three_missed_syncs(scheduler, project, extra_yaml, seconds):
    project.write_config(scheduler.settings, extra_yaml)
    project.sync_once(START)
    assert project.get_problems(START + seconds - 1) == []
    assert [problem.kind for problem in project.get_problems(START + seconds)] == ["source_down"]


def test_dead_scheduler_is_down_and_a_warning_is_reported(scheduler, project):
    scheduler.update_state(scheduler_error="its scheduler has stopped")
    project.sync_once(START)
    assert get_kinds(project, "20 02:00") == ["source_down"]
    scheduler.update_state(scheduler_error=None, warnings=["join the group adm"])
    project.sync_once(START)
    assert get_kinds(project, "20 02:00") == ["source_warning"]


def test_start_is_late_only_once_a_sync_has_covered_it(scheduler, project):
    project.write_config(scheduler.settings | {"interval": "1h"})
    scheduler.set_job("dump")
    project.sync_once(START - 60)
    assert get_kinds(project, "20 02:30") == []
    project.sync_once(START + 1700)
    assert get_kinds(project, "20 02:30") == ["late"]


def test_firings_before_a_job_was_listed_or_rescheduled_are_not_missed(scheduler, project):
    scheduler.set_job("new")
    scheduler.set_job("moved", "0 23 * * *")
    scheduler.report_run("moved", "success", parse_test_time("19 23:00"))
    project.sync_once(parse_test_time("20 08:00"))
    scheduler.set_job("moved", "0 2 * * *")
    project.sync_once(parse_test_time("20 09:00"))
    assert get_kinds(project, "20 09:00") == []
    project.sync_once(parse_test_time("21 09:00"))
    assert get_kinds(project, "21 09:00") == ["missed", "missed"]


def test_history_of_a_source_that_left_the_config_raises_no_problem(scheduler, project):
    scheduler.report_run("dump", "failed", START)
    project.sync_once(START + 100)
    project.config_path.write_text("jobs: {}")
    assert get_kinds(project, "20 09:00") == []


def test_name_that_a_sync_does_not_find_blocks_its_followers(scheduler, project):
    jobs = "jobs: {publish: {external: true, schedule: '0 2 * * *'}, mail: {command: 'true', "
    project.write_config(scheduler.settings, jobs + "depends_on: [publish, remote/dunp]}}")
    TuiFixture(project.config_path.parent).insert_run("publish", START, 1)
    assert "unknown_job" not in get_kinds(project, "20 02:05")
    project.sync_once(START + 290)
    problems = {problem.kind: problem for problem in project.get_problems(START + 300)}
    problem = problems["unknown_job"]
    assert (problem.root_job, problem.affected_jobs) == ("remote/dunp", ("mail",))
    assert get_status(project, "mail", "20 02:05").overdue_entry.state == "blocked"


@pytest.mark.parametrize(
    ("condition", "seconds", "is_started"),
    [("done", 60, True), ("done", None, False), ("success", 60, False), ("failure", 60, False)],
)
def test_unknown_run_starts_only_on_done_and_with_an_end(
    scheduler, project, condition, seconds, is_started
):
    project.write_config(scheduler.settings, "tick_every: 15m\n" + FOLLOWER % condition)
    scheduler.set_job("dump", logs_outcome=False)

    def run_tick_at(now):
        project.sync_once(now)
        return run_tick(project.config, project.store, at=now, clock=lambda: now).runs

    run_tick_at(START - 900)
    scheduler.report_run("dump", "unknown", START, seconds)
    assert [run.state for run in run_tick_at(START + 900)] == (["success"] if is_started else [])
    if condition == "success":
        assert get_status(project, "publish", "20 02:16").overdue_entry.state == "blocked"


def test_wait_for_an_unlogged_success_is_reported_beforehand(scheduler, project):
    project.write_config(scheduler.settings, FOLLOWER % "success")
    scheduler.set_job("dump", logs_outcome=False)
    for command in ("sync", "status"):
        assert "use `on: done`, run cron with -L 15" in " ".join(run_cli(command).stdout.split())


def test_unknown_run_is_neutral(scheduler, project):
    scheduler.set_job("dump", settings={"deadline": "10m"})
    scheduler.set_job("index", None, {"depends_on": "dump"})
    scheduler.set_job("mail", settings={"deadline": "10m"})
    scheduler.report_run("dump", "unknown", START, 300)
    scheduler.report_run("index", "unknown", START + 300, 60)
    scheduler.report_run("mail", "unknown", START, None)
    project.sync_once(parse_test_time("20 09:00"))
    assert get_kinds(project, "20 09:00") == []
    now_option = "--now", "2026-10-20T09:00Z"
    runs = {run["job"]: run for run in run_cli_json("runs", *now_option)}
    assert runs["remote/dump"]["finished_at"] and runs["remote/mail"]["finished_at"] is None
    assert runs["remote/index"]["via"] == "remote/dump"
    jobs = {job["job"]: job for job in run_cli_json("jobs", *now_option)}
    assert (jobs["remote/dump"]["state"], jobs["remote/dump"]["last_success"]) == ("unknown", None)
    assert jobs["remote/index"]["next_start"] == "2026-10-21T02:05:00Z"
    with project.workspace.open_forecaster(parse_test_time("20 09:00")) as forecaster:
        dump, mail = (
            forecaster.analyzer.get_deadline_status(
                forecaster.build_run_entry(forecaster.snapshot.find_latest_run(name))
            )
            for name in ("remote/dump", "remote/mail")
        )
        assert (dump.state, mail) == ("on_track", None)
        assert forecaster.get_median_duration("remote/mail") is None


def test_pure_follower_of_an_unknown_job_is_blocked(scheduler, project):
    project.write_config(scheduler.settings, FOLLOWER % "done")
    project.sync_once(START)
    (problem,) = project.get_problems(START)
    assert (problem.kind, problem.affected_jobs) == ("unknown_job", ("publish",))
    assert get_status(project, "publish", "20 02:00").condition == "blocked"


@pytest.mark.parametrize("seconds", [60, None])
def test_why_never_calls_an_unknown_run_a_success(scheduler, project, seconds):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "unknown", START, seconds)
    project.sync_once(START + 100)
    text = run_cli("why", "remote/dump", "--now", "2026-10-20T02:02Z").stdout
    assert "not logged" in text and "succeeded" not in text


@pytest.mark.parametrize("now", ["20 01:00", "20 02:10"])
def test_forecast_has_the_random_delay_that_the_source_reports(scheduler, project, now):
    scheduler.set_job("dump", settings={"jitter": "1h"}, next_start=START + 1500)
    project.sync_once(START - 7200)
    project.sync_once(parse_test_time(now))
    assert get_status(project, "remote/dump", now).next_entry.start == START + 1500
    for start, end, count in (("02:20", "02:30", 1), ("02:11", "02:20", 0)):
        window = "--from", f"2026-10-20T{start}Z", "--to", f"2026-10-20T{end}Z"
        entries = run_cli_json("forecast", "--now", f"2026-10-{now}", *window)
        assert [entry["latest_start"] for entry in entries] == ["2026-10-20T02:25:00Z"] * count


def test_late_start_names_the_reason_that_the_source_reports(scheduler, project):
    scheduler.set_job("dump", wait_reason="ImagePullBackOff")
    project.sync_once(START - 60)
    project.sync_once(START + 600)
    (problem,) = run_cli_json("status", "--now", "2026-10-20T02:10Z")["problems"]
    assert problem["kind"] == "late" and "ImagePullBackOff" in problem["cause"]
