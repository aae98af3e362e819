"""What the forecast and `status` make of the sample DAGs."""

from contextlib import closing

import pytest

from pyscheduler.config.synced_jobs import find_triggered_jobs
from pyscheduler.schedule.forecast.dependency_chain import iter_via_chain
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.store.read_connection import open_for_reading
from pyscheduler.store.tables.sources import read_job_listings
from tests.support.airflow.replay import format_time, parse_time


def select_dags(airflow, *dag_ids):
    airflow.dags[:] = map(airflow.get_dag, dag_ids)


def get_next_run(airflow, dag_id):
    return int(parse_time(airflow.get_dag(dag_id)["next_dagrun_run_after"]))


def find_next_entry(project, name):
    with project.workspace.open_forecaster(project.now) as forecaster:
        return find_adjacent_entries(forecaster, f"remote/{name}")[1]


def list_via_chain(project, name, index=0):
    """Return the `via` chain of the previous entry of `name`, or with `index` 1, of the next."""
    with project.workspace.open_forecaster(project.now) as forecaster:
        entry = find_adjacent_entries(forecaster, f"remote/{name}")[index]
        return [via.job.removeprefix("remote/") for via in iter_via_chain(forecaster, entry)]


def test_next_starts_are_airflows_and_via_crosses_dags(airflow, project):
    assert project.sync_at().error is None
    assert project.list_problems() == []
    zones = {"nightly_orders": "Europe/Berlin", "weekday_interval": "America/New_York"}
    zones |= {"tokyo_close": "Asia/Tokyo", "refresh_customers": "UTC"}
    for dag_id, zone in zones.items():
        assert find_next_entry(project, dag_id).start == get_next_run(airflow, dag_id)
        assert project.config.jobs[f"remote/{dag_id}"].zone.key == zone
    assert find_next_entry(project, "paused_cleanup") is None
    to_extract = ["nightly_orders/load", "nightly_orders/extract.south"]
    assert list_via_chain(project, "consume_any/index") == to_extract
    assert list_via_chain(project, "consume_all/join", 1) == to_extract
    assert list_via_chain(project, "publish/upload_region") == [
        *(f"morning_report/{task}" for task in ("trigger_publish", "render", "wait_for_load")),
        *to_extract,
    ]
    # All assets: once a night, although the other one is updated every 30 minutes.
    assert (
        0
        < find_next_entry(project, "consume_all").start - get_next_run(airflow, "nightly_orders")
        < MINUTE
    )


def test_slow_task_moves_other_dags_and_their_deadline(airflow, project):
    select_dags(airflow, "nightly_orders", "morning_report", "publish")
    project.sync_at()
    firing = project.now = get_next_run(airflow, "nightly_orders")
    assert project.config.jobs["remote/morning_report"].deadline.seconds == 45 * MINUTE
    dag_run = airflow.add_dag_run("nightly_orders", firing)
    airflow.add_instance(dag_run, "extract.north", "success", 1, 5)
    airflow.add_instance(dag_run, "extract.south", "running", 1)
    report_run = airflow.add_dag_run("morning_report", firing + 30 * MINUTE)
    airflow.add_instance(report_run, "wait_for_load", "up_for_reschedule", 1, 1)
    project.sync_at(firing + 70 * MINUTE)
    assert find_next_entry(project, "publish").start > firing + 76 * MINUTE
    problems = project.get_problems(project.now)
    risks = {problem.root_job: [risk.entry.job for risk in problem.risks] for problem in problems}
    assert risks == {"remote/nightly_orders/extract.south": ["remote/morning_report"]}


def test_dag_that_does_not_start_is_one_problem(airflow, project):
    select_dags(airflow, "nightly_orders")
    project.sync_at()
    project.sync_at(get_next_run(airflow, "nightly_orders") + 10 * MINUTE)
    assert project.list_problems() == [("remote/nightly_orders", "late")]


def test_failure_is_no_problem_until_its_last_try(airflow, project):
    select_dags(airflow, "configurable")
    retry_fields = {"retries": 1, "retry_delay": {"seconds": 600}, "downstream_task_ids": ["b"]}
    airflow.add_dag("etl", {"a": retry_fields, "b": {}})
    dag_run = airflow.add_dag_run("etl", start := project.now - 60, run_type="manual")
    first_try = airflow.add_instance(dag_run, "a", "failed", 0, 10, max_tries=1)
    airflow.instances.remove(first_try)
    retry = airflow.add_instance(dag_run, "a", "up_for_retry", try_number=2, scheduled_when=None)
    tries_path = f"{airflow.build_instance_path(retry)}/tries"
    airflow.replies[tries_path] = {"task_instances": [first_try, retry]}
    project.sync_at()
    assert project.list_problems() == []
    assert find_next_entry(project, "etl/b").start == pytest.approx(start + 610)
    project.now = start + 700
    airflow.update_row(retry, "failed", start + 610, 10)
    airflow.update_row(dag_run, "failed", start, 630)
    project.sync_at()
    assert project.read_states("etl/a") == ["failed", "failed"]
    assert project.list_problems() == [("remote/etl/a", "failed")]


@pytest.mark.parametrize("first_state", ["failed", "success"])
def test_mapped_task_fails_if_any_index_does(airflow, project, first_state):
    select_dags(airflow, "configurable")
    airflow.add_dag("etl", {"a": {"is_mapped": True, "downstream_task_ids": ["b"]}, "b": {}})
    dag_run = airflow.add_dag_run("etl", project.now - 60, run_type="manual")
    for index, state in enumerate([first_state, "success", "success"]):
        airflow.add_instance(dag_run, "a", state, 5 * index, 4, map_index=index)
    project.sync_at()
    problems = [(p.root_job, p.affected_jobs) for p in project.get_problems(project.now)]
    assert problems == [("remote/etl/a", ("remote/etl/b",))] * (first_state == "failed")


def test_join_after_a_branch_waits_for_the_task_that_runs(airflow, project):
    select_dags(airflow, "publish")
    dag_run = airflow.add_dag_run("publish", project.now - 5, run_type="manual")
    for task_id in ("upload_region", "fail_first_try", "select_branch"):
        airflow.add_instance(dag_run, task_id, "success", 0, 1)
    airflow.add_instance(dag_run, "incremental", "skipped", 1, 0)
    airflow.add_instance(dag_run, "full", "running", 2)
    project.sync_at()
    assert find_next_entry(project, "publish/join").via == "remote/publish/full"


def test_unknown_zone_gives_only_airflows_next_run(airflow, project):
    select_dags(airflow, "nightly_orders", "morning_report", "publish")
    for path in [path for path in airflow.replies if path.startswith("/ui/")]:
        airflow.replies[path] = {"changed": True}
    project.write_config(airflow.settings | {"timezones": {"morning_report": "Europe/Paris"}})
    status, next_run = project.sync_at(), get_next_run(airflow, "nightly_orders")
    assert (status.error, status.warnings) == (None, ())
    jobs = project.config.jobs
    assert jobs["remote/nightly_orders"].clock_schedule.first_after(project.now) == next_run
    assert jobs["remote/nightly_orders"].clock_schedule.first_after(next_run) is None
    assert "`timezones`" in jobs["remote/nightly_orders"].origin.notes[0]
    assert jobs["remote/morning_report"].clock_schedule.first_after(next_run + DAY)
    assert jobs["remote/publish"].depends_on[0].job == "remote/morning_report/trigger_publish"


def test_manual_dag_follows_the_upstream_that_the_config_gives_it(airflow, project):
    jobs = "jobs: {export: {command: ls, schedule: '@daily'}, "
    jobs += "remote/nightly_orders: {depends_on: export}, "
    project.write_config(airflow.settings, jobs + "remote/configurable: {depends_on: export}}")
    project.sync_at()
    config = project.config
    tasks = [name for name in config.jobs if name.startswith("remote/configurable/")]
    chains = [list_via_chain(project, task.removeprefix("remote/"), 1) for task in tasks]
    assert {chain[-1] for chain in chains} == {"export"}
    root_task = config.jobs["remote/nightly_orders/extract.north"]
    assert root_task.clock_schedule and root_task.depends_on[0].job == "export"
    with closing(open_for_reading(project.store)) as reader:
        listings = read_job_listings(reader, ["remote"])
    triggered_jobs = find_triggered_jobs(config, config.sources["remote"], listings)
    assert triggered_jobs == {"remote/configurable", *tasks}


def test_configured_zone_that_contradicts_airflow_is_not_used(airflow, project):
    select_dags(airflow, "nightly_orders")
    project.write_config(airflow.settings | {"timezones": {"nightly_orders": "Asia/Tokyo"}})
    assert "not a firing in Asia/Tokyo" in project.sync_at().warnings[0]
    assert find_next_entry(project, "nightly_orders").start == get_next_run(
        airflow, "nightly_orders"
    )


@pytest.mark.parametrize(
    ("summary", "period"),
    [
        ("0 * * * *", HOUR),  # with a start date in the future
        ("0 0-11 * * *, 0 12-23 * * *", HOUR),
        ("Asset or 0 * * * *", HOUR),
        ("1 day, 2:00:00", 26 * HOUR),
        ("0 * * * * 0", None),
        ("relativedelta(months=+1)", None),
    ],
)
def test_timetable_starts_at_airflows_next_run(airflow, project, summary, period):
    select_dags(airflow, "configurable")
    next_run = (project.now + 3 * DAY) // HOUR * HOUR
    airflow.add_dag(
        "etl", {}, timetable_summary=summary, next_dagrun_run_after=format_time(next_run)
    )
    project.sync_at()
    versions = project.config.listing_versions
    project.sync_at(project.now + HOUR)
    schedule = project.config.jobs["remote/etl"].clock_schedule
    assert schedule.first_after(project.now) == next_run
    assert schedule.first_after(next_run) == (period and next_run + period)
    assert project.config.listing_versions == versions


def test_links_close_no_cycle_and_a_sensor_waits_for_the_previous_evening(airflow, project):
    select_dags(airflow, "configurable")
    airflow.add_dag("loop", {"again": {"template_fields": ["trigger_dag_id"]}})
    airflow.add_dag("evening", {"a": {}}, timetable_summary="0 23 * * *")
    sensor = {"wait": {"template_fields": ["external_task_ids"]}}
    airflow.add_dag("morning", sensor, timetable_summary="0 6 * * *")
    node_ids = ["trigger:loop:loop:again", "sensor:evening:morning:wait"]
    airflow.replies["/ui/dependencies"] = {"nodes": [{"id": node_id} for node_id in node_ids]}
    project.sync_at()
    assert project.config.graph.cycles == [] and project.config.jobs["remote/loop"].is_manual
    assert find_next_entry(project, "morning/wait").start % DAY == 6 * HOUR
