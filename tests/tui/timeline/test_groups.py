"""Grouped and folded rows."""

import pytest

from pyscheduler.schedule.model.jobs import WorkflowRole
from pyscheduler.sources.records import SyncedJob, SyncedRun
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.workspace.workspace import Workspace
from tests.support.file_source import FileScheduler, install_file_source
from tests.support.timeline import TuiFixture, parse_test_time

SCHEDULE = {"schedule": "0 23 * * *"}


def list_labels(screen):
    return [row.label for row in screen.navigator.row_list.rows]


def build_dag_jobs(dag):
    edge = {"job": f"{dag}/extract", "per": "run"}
    return [
        SyncedJob(dag, SCHEDULE, workflow=WorkflowRole(dag, (f"{dag}/load",))),
        SyncedJob(f"{dag}/extract", SCHEDULE, workflow=WorkflowRole(dag)),
        SyncedJob(f"{dag}/load", {"depends_on": [edge]}, workflow=WorkflowRole(dag)),
    ]


@pytest.fixture
def build_sources(tmp_path, monkeypatch):
    """Return a function that syncs DAGs and hosts. The task `load` of `failing_dag` has failed."""
    install_file_source(monkeypatch, tmp_path)

    def build_fixture(dag_count, host_count, failing_dag):
        jobs_by_source = {
            "airflow": [job for n in range(dag_count) for job in build_dag_jobs(f"dag{n:03}")],
            **{f"web{n:02}": [SyncedJob("backup", SCHEDULE)] for n in range(host_count)},
        }
        lines = [
            f"  {name}: {{type: file, path: {name}.json, history: 2h}}" for name in jobs_by_source
        ]
        fixture = TuiFixture(tmp_path, "\n".join(["sources:", *lines]))
        config, firing = Workspace(str(fixture.config)).config, parse_test_time("19 23:00")
        for name, jobs in jobs_by_source.items():
            runs = []
            for job in jobs:
                start = firing + 1200 * job.name.endswith("/load")
                has_failed = job.name in (failing_dag, f"{failing_dag}/load")
                finish = firing + (1200 if job.name.endswith("/extract") else 2400)
                state = "failed" if has_failed else "success"
                runs.append(
                    SyncedRun(job.name, job.name, state, start, finish, scheduled_for=firing)
                )
            FileScheduler(f"{name}.json").update_state(
                jobs={job.name: job for job in jobs}, run_updates=runs, page_size=1000
            )
            synchronizer = Synchronizer(config, name, fixture.store, clock=lambda: fixture.now)
            assert synchronizer.sync_once().status.error is None
            synchronizer.close()
        return fixture

    return build_fixture


async def test_failing_task_among_200_dags_and_20_hosts_is_on_first_screen(build_sources):
    async with build_sources(200, 20, "dag137").open_screen() as screen:
        assert "airflow/dag137/load failed" in screen.problems[0]
        labels = list_labels(screen)
        assert labels[138:142] == ["dag137", "extract", "load", "dag138"]
        assert len(labels) == 1 + 200 + 2 + 20, "only the groups around the failure are unfolded"
        await screen.press_keys("!")
        assert screen.selected == "airflow/dag137/load"
        assert "failed" in screen.get_row("load") and "▚" in screen.get_lane("load")
        await screen.press_keys("G")
        assert "▸ web19 1" in screen.get_row("web19") and "▇" in screen.get_lane("web19")


async def test_folded_row_shows_worst_member_and_unfolds_for_a_problem(build_sources):
    async with build_sources(2, 1, "dag001").open_screen() as screen:
        tasks = ["extract", "load"]
        assert list_labels(screen) == [
            "airflow",
            "dag000",
            *tasks,
            "dag001",
            *tasks,
            "web00",
            "backup",
        ]
        await screen.press_keys("F")
        assert list_labels(screen) == ["airflow", "web00"]
        assert "failed" in screen.get_row("airflow") and " ok " in screen.get_row("web00")
        assert screen.get_glyph("airflow", "19 23:30") == "▚"
        assert screen.get_glyph("web00", "19 23:30") == "▇"
        assert screen.detail.startswith("airflow · 6 jobs · 2 failed · 4 ok ✖ airflow/dag001/load")
        await screen.press_keys("!")
        assert list_labels(screen) == ["airflow", "dag000", "dag001", *tasks, "web00"]
        await screen.press_keys("f")
        assert (screen.selected, screen.jobs[-1]) == ("airflow/dag001", "airflow/dag001")


async def test_filter_unfolds_its_matches_and_keeps_the_folds(build_sources):
    async with build_sources(2, 1, "").open_screen() as screen:
        await screen.press_keys("F")
        await screen.submit_text("/dag001/load")
        assert list_labels(screen) == ["airflow", "dag001", "load"]
        assert screen.selected == "airflow/dag001/load"
        await screen.press_keys("escape")
        assert list_labels(screen) == ["airflow", "dag000", "dag001", "extract", "load", "web00"]


async def test_rows_group_by_dag_tag_and_owner(shop):
    chain = ["dump", "index", "prices", "report", "mail"]
    async with shop.open_screen(job="fx") as screen:
        for expected in [
            ["pysched", *chain, "fx"],
            ["dump…", *chain, "no DAG", "fx"],
            ["db", "dump", "money", "fx", "no tag", "index", "prices", "report", "mail"],
            ["storage", "dump", "no owner", "index", "prices", "report", "mail", "fx"],
            [*chain, "fx"],
        ]:
            await screen.press_keys("b")
            assert list_labels(screen) == expected and screen.selected == "fx"


async def test_folded_row_follows_new_runs(shop):
    async with shop.open_screen() as screen:
        await screen.press_keys("b", "F")
        assert "running" in screen.get_row("pysched") and "▚" not in screen.get_lane("pysched")
        shop.finish_run("dump", "failed")
        await screen.poll_changes()
        assert "failed" in screen.get_row("pysched") and "▚" in screen.get_lane("pysched")
        await screen.press_keys("enter")
        assert "dump" in screen.jobs


async def test_large_folded_row_shows_failure_and_recovery_at_once(tmp_path):
    fixture = TuiFixture(tmp_path)
    fixture.insert_runs([(f"job{n}", fixture.now - 3600, 5, "success", None) for n in range(50)])
    async with fixture.open_screen() as screen:
        await screen.press_keys("b", "F")
        fixture.insert_run("job7", "19 23:30", 1, "failed")
        await screen.poll_changes()
        assert screen.get_glyph("pysched", "19 23:30") == "▚"
        fixture.insert_run("job7", "19 23:50", 5)
        await screen.poll_changes()
        assert screen.get_glyph("pysched", "19 23:50") == "▇"
