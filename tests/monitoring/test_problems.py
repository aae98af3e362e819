import gc
import weakref
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from random import Random

import pytest
from msgspec.structs import replace

from pyscheduler.analysis.what_if_impact import get_current_or_next_ref
from pyscheduler.monitoring.monitor import JobMonitor, open_monitor
from pyscheduler.schedule.forecast import compute_forecast, forecast
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.read_connection import open_empty_store, open_for_reading
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.tables.job_definitions import insert_job_definitions
from pyscheduler.store.tables.runs import insert_run
from pyscheduler.store.write_connection import open_for_writing
from tests.support.commands import write_project
from tests.support.configs import build_external_config
from tests.support.nightly_chain import (
    build_daily_run_rows,
    build_run_row,
    format_problems_at,
    get_problems_at,
    insert_operator_event,
    parse_local_time,
    write_chain_project,
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("get_upstream_index", [lambda n: 0, lambda n: n - 1, lambda n: n // 2])
def test_failure_blocking_fifty_followers_is_one_problem(get_upstream_index):
    followers = "".join(
        f"  f{n}: {{depends_on: f{get_upstream_index(n)}, deadline: 5h}}\n" for n in range(1, 51)
    )
    config = "defaults: {external: true}\njobs:\n  f0: {schedule: '0 1 * * *'}\n" + followers
    write_project(config, build_run_row("f0", "01:00", "01:05", "failed", 3))
    for time_text in ("01:06", "07:00", "23:00"):
        [problem] = get_problems_at(time_text)
        assert (problem.root_job, problem.kind, len(problem.affected_jobs)) == ("f0", "failed", 50)
        assert format_problems_at(time_text)[0].endswith(
            "(failed at 01:05, exit 3); 49 more deadlines"
        )


def test_two_root_causes_of_one_blocked_job_are_two_problems():
    extra_jobs = "  fetch: {schedule: '0 1 * * *'}\n  both: {depends_on: [dump, fetch]}\n"
    failures = [build_run_row(job, "01:00", "01:05", "failed") for job in ("dump", "fetch")]
    write_chain_project(*failures, extra_jobs=extra_jobs)
    assert [
        (problem.root_job, sorted(problem.affected_jobs)) for problem in get_problems_at("01:10")
    ] == [
        ("dump", ["both", "index", "report"]),
        ("fetch", ["both"]),
    ]


def test_failure_is_reported_until_rerun_succeeds():
    write_chain_project(
        build_run_row("dump", "01:00", "01:05", "failed"), build_run_row("dump", "01:20", "02:20")
    )
    assert [problem.kind for problem in get_problems_at("01:30")] == ["failed"]
    assert get_problems_at("02:21") == []


def test_ack_covers_blocked_followers_until_deadline_is_breached():
    write_chain_project(build_run_row("dump", "01:00", "01:05", "failed"))
    insert_operator_event("ack", "dump", "01:10")
    counts = [len(get_problems_at(time_text)) for time_text in ("01:09", "01:11", "03:29")]
    assert counts == [1, 0, 0]
    assert format_problems_at("03:31")[0].startswith("report missed 03:30")


def test_deadline_progresses_from_on_track_to_breached():
    durations = [50, 55, 60, 60, 60, 60, 60, 65, 80]
    history = [
        f"a,2025-06-0{day} 01:00,2025-06-0{day} {1 + duration // 60}:{duration % 60:02},success"
        for day, duration in enumerate(durations, 1)
    ]
    jobs = "jobs:\n  a: {schedule: '0 1 * * *'}\n  b: {depends_on: a, deadline: 2h}\n"
    runs = [*history, *build_daily_run_rows("b", "02:20", "02:50"), build_run_row("a", "01:25")]
    write_project("defaults: {external: true}\n" + jobs, *runs)
    assert [
        format_problems_at(time_text) for time_text in ("00:30", "01:30", "02:35", "03:01")
    ] == [
        [],
        ["b may miss 03:00: ends 02:55 to 03:17, waiting on a (started late, at 01:25)"],
        ["b will miss 03:00: ends 03:15, waiting on a (started late, at 01:25)"],
        ["b missed 03:00: ends 03:40, waiting on a (running 1h36m, usually 1h)"],
    ]


def test_stale_heartbeat_groups_missed_starts_into_one_problem():
    jobs = "".join(f"  j{n}: {{command: x, schedule: '0 {n} * * *'}}\n" for n in (1, 2))
    workspace = write_project(f"jobs:\n{jobs}  after: {{command: x, depends_on: j1}}")
    with open_for_writing(workspace.store_path) as connection:
        insert_job_definitions(
            connection, [(name, parse_local_time("00:00"), "") for name in workspace.config.jobs]
        )
        write_heartbeat(connection, "tick", parse_local_time("00:30"), parse_local_time("00:45"))
    assert get_problems_at("00:45") == []
    [problem] = get_problems_at("02:30")
    assert (problem.kind, sorted(problem.affected_jobs)) == ("silent", ["after", "j1", "j2"])
    assert "has been down since 00:30; nothing is starting jobs" in format_problems_at("02:30")[0]


def test_heartbeat_change_regroups_only_runner_problems():
    jobs = "  managed: {command: x, schedule: '0 1 * * *'}\n  external: {external: true}"
    workspace = write_project(
        f"jobs:\n{jobs}", build_run_row("external", "00:10", "00:20", "failed", 1)
    )
    with open_for_writing(workspace.store_path) as connection:
        insert_job_definitions(connection, [("managed", parse_local_time("00:00"), "")])
        write_heartbeat(connection, "tick", parse_local_time("00:30"), parse_local_time("02:00"))
        write_heartbeat(connection, "tick", parse_local_time("05:00"), parse_local_time("06:00"))
    monitor, problems_by_poll = JobMonitor(workspace.config), []
    with closing(open_for_reading(workspace.store_path)) as reader:
        for time_text in ("01:45", "04:00", "05:10"):
            monitor.refresh(reader, parse_local_time(time_text), has_changed=not problems_by_poll)
            with monitor.open_transaction():
                monitor.compute_all_statuses()
                problems_by_poll.append(
                    {problem.root_job: problem for problem in monitor.get_problems()}
                )
    assert [sorted(problems) for problems in problems_by_poll] == [
        ["external", "managed"],
        ["", "external"],
        ["external", "managed"],
    ]
    assert problems_by_poll[1][""].affected_jobs == ("managed",)
    assert problems_by_poll[0]["external"] is problems_by_poll[2]["external"]


def test_previous_forecaster_is_freed_without_garbage_collector():
    follower = "  b: {depends_on: a, deadline: 1h}\n"
    config = "defaults: {external: true}\njobs:\n  a: {schedule: '0 1 * * *'}\n" + follower
    workspace = write_project(config, build_run_row("a", "01:00", "01:05", "failed", 3))
    gc.disable()
    try:
        with open_monitor(workspace, parse_local_time("03:00")) as monitor:
            assert monitor.get_problems() and compute_forecast(
                monitor.forecaster, monitor.now, 1e5 + monitor.now, None
            )
            forecaster_ref = weakref.ref(monitor.forecaster)
            analyzer_ref = weakref.ref(monitor.forecaster.analyzer)
            monitor.set_what_if(None)
            assert (forecaster_ref(), analyzer_ref()) == (None, None)
    finally:
        gc.enable()


def test_retry_of_manual_job_is_next_entry_and_accepts_what_if():
    workspace = write_project("jobs: {a: {command: x, retries: 1}, b: {command: x, depends_on: a}}")
    started, finished = parse_local_time("01:00"), parse_local_time("01:05")
    failed = Run("a", "failed", started, finished, source="run", retry_delay=600)
    with open_for_writing(workspace.store_path) as connection:
        insert_run(connection, replace(failed, run_date=date(2025, 6, 10), attempt=1))
    with open_monitor(workspace, parse_local_time("01:10")) as monitor:
        assert (monitor.get_status("a").condition, monitor.get_problems()) == ("retrying", [])
        monitor.set_what_if(WhatIf(get_current_or_next_ref(monitor.forecaster, "a"), 600))
        assert [monitor.get_status(name).next_entry.start for name in "ab"] == [
            parse_local_time("01:15"),
            parse_local_time("01:25"),
        ]


def test_what_if_changes_problems_until_cleared():
    workspace = write_chain_project()
    with open_monitor(workspace, parse_local_time("00:00")) as monitor:
        ref = get_current_or_next_ref(monitor.forecaster, "dump")
        for what_if, expected_kinds in [
            (WhatIf(ref, 3600), ["will_miss"]),
            (WhatIf(ref, 60), []),
            (None, []),
        ]:
            monitor.set_what_if(what_if)
            assert [problem.worst_kind for problem in monitor.get_problems()] == expected_kinds


def test_clearing_what_if_with_many_followers_leaves_no_stale_problems():
    extra_jobs = "".join(f"  f{n}: {{depends_on: dump, deadline: 3h}}\n" for n in range(300))
    with open_monitor(
        write_chain_project(extra_jobs=extra_jobs), parse_local_time("00:00")
    ) as monitor:
        monitor.set_what_if(WhatIf(get_current_or_next_ref(monitor.forecaster, "dump"), 4 * 3600))
        monitor.compute_all_statuses()
        assert [len(problem.risks) for problem in monitor.get_problems()] == [301]
        monitor.set_what_if(None)
        assert monitor.get_problems() == []


HEALTHY_JOBS = """
  minutely: {schedule: "*/20 * * * *", timezone: Europe/London}
  skipped: {schedule: "30 2 * * *", timezone: America/New_York, deadline: "05:00"}
  repeated: {schedule: "30 1 * * *", timezone: Europe/London, deadline: 1h}
  debian: {schedule: {cron: "30 2 * * *", dialect: debian}, timezone: Australia/Sydney}
  starred: {schedule: {cron: "15 * * * *", dialect: debian}, timezone: Australia/Sydney}
  timer: {schedule: {on_calendar: "02:00"}, timezone: America/New_York, jitter: 30m}
  elapsed: {schedule: {every: 90m}, timezone: Australia/Lord_Howe}
  chained: {schedule: "50 * * * *", timezone: Australia/Sydney, depends_on: starred, deadline: 1h}
  late-night: {schedule: "55 23 * * mon-fri", timezone: Europe/London}
  follower: {depends_on: [late-night, {job: follower, run_date: -1}], deadline: "06:00"}
  fan-in: {depends_on: [skipped, repeated, timer], timezone: America/New_York, deadline: 12h}
  next-day: {schedule: "0 4 * * *", depends_on: {job: follower, run_date: -1}}
  rescue: {depends_on: {job: skipped, on: failure}, deadline: 10m}
  manual-only: {}
"""


@pytest.mark.parametrize("first_day", ["2027-03-08", "2027-10-01"])
def test_healthy_jobs_have_no_problems_across_dst_transitions(first_day, tmp_path):
    """Each month includes both forward and backward DST transitions."""
    config, random = build_external_config(HEALTHY_JOBS), Random(1)
    start = datetime.fromisoformat(first_day).replace(tzinfo=UTC)
    durations = {name: [timedelta(minutes=10)] for name in config.jobs}
    reader, finishes, sample_times = open_empty_store(tmp_path / "runs.db"), {}, []
    for entry in forecast(config, start, start + timedelta(40), durations):
        if entry.conditional:
            continue
        upstream_finishes = [
            finishes.get((requirement.ref.job, requirement.ref.run_date, requirement.ref.firing), 0)
            for requirement in entry.requirements
        ]
        delay = random.uniform(0, config.jobs[entry.job].jitter + 30)
        started_at = max([entry.firing or 0, *upstream_finishes]) + delay
        finished_at = finishes[entry.job, entry.run_date, entry.firing] = (
            started_at + random.uniform(540, 660)
        )
        reader.execute(
            "INSERT INTO runs (job, state, started_at, finished_at, source) "
            "VALUES (?, 'success', ?, ?, 'exec')",
            (entry.job, started_at, finished_at),
        )
        if entry.job != "minutely" and started_at < start.timestamp() + 39 * 86400:
            candidates = [started_at - 1, started_at + 1]
            candidates += [finished_at - 1, finished_at + 1, finished_at + 900]
            sample_times.append(random.choice(candidates))
    monitor = JobMonitor(config)
    for index, now in enumerate(sorted(sample_times)):
        monitor = JobMonitor(config) if index % 10 == 0 else monitor
        monitor.refresh(reader, now, has_changed=index % 10 == 0)
        with monitor.open_transaction():
            monitor.compute_all_statuses()
        assert monitor.get_problems() == [], datetime.fromtimestamp(now, UTC)
    assert len(sample_times) > 2000
    reader.close()
