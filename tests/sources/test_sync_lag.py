"""What may have happened since the last sync is no fault."""

from contextlib import closing

import pytest

from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.store.read_connection import open_for_reading
from tests.sources.test_problems import START, get_kinds


@pytest.fixture
def add_job(scheduler, project):
    """Return a function that adds a job whose runs take five minutes, from `offset` after 02:00."""
    project.write_config(scheduler.settings | {"interval": "1h"})

    def add_job_with_history(name, schedule="0 2 * * *", offset=0, **settings):
        scheduler.set_job(name, schedule, settings)
        for day in range(1, 8):
            scheduler.report_run(name, "success", START + offset - day * DAY, 300)

    return add_job_with_history


@pytest.mark.parametrize("deadline", [{}, {"deadline": "10m"}])
def test_run_overruns_only_once_a_sync_has_seen_it(scheduler, project, add_job, deadline):
    add_job("dump", **deadline)
    scheduler.report_run("dump", "running", START, None)
    project.sync_once(START + 240)
    for now in ("20 02:09", "20 02:11", "20 02:59"):
        assert get_kinds(project, now) == []
    project.sync_once(START + 3540)
    [problem] = project.get_problems(START + 3550)
    assert problem.worst_kind == ("breached" if deadline else "overrunning")


@pytest.mark.parametrize("is_start_synced", [False, True])
def test_chain_breaches_only_once_a_sync_has_seen_it(scheduler, project, add_job, is_start_synced):
    add_job("dump")
    add_job("load", None, 300, depends_on="dump", deadline="15m")
    if is_start_synced:
        scheduler.report_run("dump", "running", START, None)
    project.sync_once(START + (10 if is_start_synced else -10))
    for now in ("20 02:04", "20 02:14", "20 02:16", "20 02:40"):
        assert get_kinds(project, now) == []
    project.sync_once(START + 2400)
    assert [problem.worst_kind for problem in project.get_problems(START + 2410)] == ["breached"]


def test_predicted_miss_lasts_until_the_next_sync(scheduler, project, add_job):
    add_job("dump", deadline="10m")
    scheduler.report_run("dump", "running", START + 480, None)
    project.sync_once(START + 490)
    for seconds in (500, 700, 3000):
        assert [problem.worst_kind for problem in project.get_problems(START + seconds)] == [
            "will_miss"
        ]


def test_stopped_frequent_job_stays_missed_between_syncs(scheduler, project):
    project.write_config(scheduler.settings | {"interval": "5m"})
    scheduler.set_job("poll", "* * * * *")
    scheduler.report_run("poll", "success", START - 3600, 1)
    project.sync_once(START + 50)
    for seconds in (55, 65, 125, 340):
        assert [problem.kind for problem in project.get_problems(START + seconds)] == ["missed"]


def test_long_lived_monitor_sees_the_overrun_that_a_sync_confirms(scheduler, project, add_job):
    add_job("dump", timeout="6m")
    scheduler.report_run("dump", "running", START, None)
    project.sync_once(START + 10)
    monitor = JobMonitor(project.config)
    with closing(open_for_reading(project.store)) as connection:
        for seconds, expected_kinds in ((350, []), (380, ["overrunning"])):
            project.sync_once(START + seconds)
            monitor.refresh(connection, START + seconds + 20, has_changed=True)
            with monitor.open_transaction():
                monitor.compute_all_statuses()
                assert [problem.kind for problem in monitor.get_problems()] == expected_kinds
