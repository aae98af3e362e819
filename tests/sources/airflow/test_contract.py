import time

import pytest

from tests.support.source_contract import SourceContract, SourceHarness


class AirflowHarness(SourceHarness):
    has_logs = True

    def __init__(self, airflow):
        self._airflow, self.settings = airflow, airflow.settings
        airflow.dags[:] = [airflow.get_dag("configurable")]
        airflow.dag_runs.clear()
        airflow.instances.clear()

    def add_job(self, name):
        self._airflow.add_dag(name, {"task": {}}, timetable_summary="0 2 * * *")
        return f"{name}/task"

    def remove_job(self, name):
        self._airflow.get_dag(name.partition("/")[0])["is_stale"] = True

    def add_run(self, name, *, succeeds=True, output=""):
        airflow, state = self._airflow, "success" if succeeds else "failed"
        dag_run = airflow.add_dag_run(name.partition("/")[0], time.time() - 2, state, 1, "manual")
        path = airflow.build_instance_path(airflow.add_instance(dag_run, "task", state, 0, 1))
        airflow.replies[f"{path}/logs/1"] = {"content": [{"event": output}]}

    def set_reachable(self, is_reachable):
        reply = b"HTTP/1.1 502 Bad Gateway\r\n\r\n"
        self._airflow.raw_replies = {} if is_reachable else {"/monitor/health": reply}


class TestAirflowSource(SourceContract):
    @pytest.fixture
    def harness(self, airflow):
        return AirflowHarness(airflow)
