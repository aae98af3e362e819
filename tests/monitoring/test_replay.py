"""Compare `--now T` on a store that has later runs with a copy of the store taken at T."""

import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from pyscheduler.monitoring.monitor import JobMonitor, open_monitor
from pyscheduler.schedule.model.events import Event
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.read_connection import open_for_reading
from pyscheduler.store.tables.events import insert_event
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli
from tests.support.configs import DAY, HOUR, build_random_config, to_utc_datetime

_INSERT_RUN_SQL = """
    INSERT INTO runs (job, state, started_at, finished_at, exit_code, run_date, source)
    VALUES (?, ?, ?, ?, ?, ?, 'exec')
"""


def build_random_history(seed):
    """Return `(config_text, runs, operator_events, end_time)` for `seed`."""
    random = Random(seed)
    random_config = build_random_config(random, live=True)
    now, names = random_config.snapshot.now, list(random_config.config.jobs)
    runs = [run for name in names for run in random_config.snapshot.get_runs(name, 0, now + 1)]
    unconfigured_run = Run("unconfigured", "failed", now - HOUR, now - 60)
    events = [
        Event(kind, random.choice(names), now - random.uniform(0, 4 * DAY), "ops")
        for kind in random.choices(["ack", "hold", "release"], k=5)
    ]
    config = "defaults: {deadline: 6h}\n" + random_config.config_text
    return config, sorted([*runs, unconfigured_run], key=lambda run: run.started), events, now


def write_store(path, runs, events, end, until):
    """Write the store at `path` with its contents as of `until`."""
    with open_for_writing(path) as connection, write_transaction(connection):
        for run in (run for run in runs if run.started <= until):
            has_finished = run.finished is not None and run.finished <= until
            outcome = (run.state, run.started, run.finished, int(run.state == "failed"))
            fields = outcome if has_finished else ("running", run.started, None, None)
            connection.execute(
                _INSERT_RUN_SQL, (run.job, *fields, run.run_date and str(run.run_date))
            )
        for event in sorted(events, key=lambda event: event.at):
            if event.at <= until:
                insert_event(connection, event)
        for tick in range(int(end - 3 * DAY), int(min(end - DAY, until)), HOUR):
            write_heartbeat(connection, "tick", tick, tick + HOUR)


@pytest.mark.parametrize("seed", range(12))
def test_replayed_reports_match_store_copy(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, runs, events, end = build_random_history(seed)
    Path("scheduler.yaml").write_text(config)
    write_store("later/runs.db", runs, events, end, end)
    for replay_time in (end - 2 * HOUR, end - 1.5 * DAY, runs[len(runs) // 2].started + 30):
        shutil.rmtree("copy", ignore_errors=True)
        write_store("copy/runs.db", runs, events, end, replay_time)
        for command in (
            "status --all",
            "status --json --since 2d",
            "forecast --json --from -6h",
            "forecast --slip j1=3h --fail j0",
            "runs --json",
            "backtest --json --job j1 --from -1d",
            "why j1",
            "why j0 --at +3h",
        ):
            arguments = [*command.split(), "--now", to_utc_datetime(replay_time).isoformat()]
            actual = run_cli(*arguments, "--store", "later/runs.db")
            expected = run_cli(*arguments, "--store", "copy/runs.db")
            assert actual.output == expected.output, command
            assert actual.exit_code == expected.exit_code, command


@pytest.mark.parametrize("seed", range(12))
def test_incremental_monitor_matches_fresh_monitor(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, runs, events, end = build_random_history(seed)
    Path("scheduler.yaml").write_text(config)
    workspace = Workspace()
    write_store(workspace.store_path, runs, events, end, end)

    def summarize_problems(monitor):
        assert monitor.get_problem_counts() == Counter(
            problem.worst_kind for problem in monitor.get_problems()
        )
        return [
            (problem.root_job, problem.kind, problem.worst_kind, problem.affected_jobs)
            for problem in monitor.get_problems()
        ]

    monitor = JobMonitor(workspace.config)
    with closing(open_for_reading(workspace.store_path)) as reader:
        for step, now in enumerate(range(int(end - 2 * DAY), int(end), 2 * HOUR + 7)):
            monitor.refresh(reader, now, has_changed=step == 0)
            with monitor.open_transaction(), open_monitor(workspace, now) as fresh_monitor:
                monitor.compute_all_statuses()
                label = to_utc_datetime(now)
                assert summarize_problems(monitor) == summarize_problems(fresh_monitor), label
                assert monitor.get_next_entries(5) == fresh_monitor.get_next_entries(5), label
