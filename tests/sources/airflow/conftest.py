from contextlib import closing

import pytest

from tests.support.airflow.replay import PASSWORD, ReplayedAirflow
from tests.support.source_contract import SourceProject


class AirflowProject(SourceProject):
    """A project whose clock, `now`, is also that of the server. It starts at the recording."""

    def __init__(self, directory, airflow):
        super().__init__(directory, airflow.settings)
        self.now = airflow.recorded_at
        airflow.clock = lambda: self.now

    def sync_at(self, now=None):
        """Sync at `now`, and return the source's status."""
        self.now = now or self.now
        return self.sync_once(self.now).status

    def list_problems(self):
        return [(problem.root_job, problem.worst_kind) for problem in self.get_problems(self.now)]


@pytest.fixture
def airflow(monkeypatch):
    monkeypatch.setenv("AIRFLOW_PASSWORD", PASSWORD)
    with closing(ReplayedAirflow()) as airflow:
        yield airflow


@pytest.fixture
def project(airflow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return AirflowProject(tmp_path, airflow)
