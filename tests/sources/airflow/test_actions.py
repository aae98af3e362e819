"""Which DAG run an action is for, and what its confirmation says."""

from datetime import date

import pytest

from pyscheduler.errors import SourceError
from pyscheduler.workspace.action_router import SourceAction


@pytest.fixture
def format_question(airflow, project):
    airflow.dags[:] = [airflow.get_dag("configurable"), airflow.get_dag("tokyo_close")]
    dag_run = airflow.add_dag_run("configurable", project.now - 60, "failed", 5, "manual")
    dag_run["dag_run_id"] = "latest"
    airflow.add_instance(dag_run, "work", "failed", 0, 5)
    project.write_config(airflow.settings | {"actions": True})
    project.sync_at()

    def format_question(kind, name, run_date=None, **options):
        with project.workspace.open_forecaster(project.now) as forecaster:
            action = SourceAction(forecaster, project.store, kind, f"remote/{name}", run_date)
        action.set_options(**options)
        return action.format_question()

    return format_question


def test_confirmation_names_the_effect(airflow, format_question):
    assert format_question("run", "configurable/on_success", downstream=True) == (
        "On remote: clear on_success and its downstream tasks in the DAG run latest, to run again?"
    )
    assert "clear the failed tasks of the DAG run latest" in format_question("run", "configurable")
    assert "trigger a new run of the DAG tokyo_close" in format_question("run", "tokyo_close")
    run_date = date.fromisoformat(
        next(r for r in airflow.dag_runs if "tokyo" in r["dag_id"])["run_after"][:10]
    )
    assert "clear all tasks of the DAG run scheduled__" in format_question(
        "run", "tokyo_close", run_date
    )
    assert "pause the whole DAG configurable" in format_question("hold", "configurable/work")
    assert {method for method, path, _ in airflow.requests if path != "/auth/token"} == {"GET"}


def test_action_with_no_equivalent_is_refused(format_question):
    with pytest.raises(SourceError, match="a pause in Airflow has no expiry"):
        format_question("hold", "configurable", seconds=3600)
    with pytest.raises(SourceError, match="tokyo_close has no DAG run of 2020-01-01"):
        format_question("run", "tokyo_close", date(2020, 1, 1))
