import pytest

from pyscheduler.runner import request_runner
from tests.support.runners import ProjectFixture
from tests.support.simulation import Simulation, build_config


@pytest.fixture
def create_simulation(tmp_path, monkeypatch):
    """Return a factory that builds a `Simulation`, acting as a live daemon, from `jobs:` YAML."""
    monkeypatch.setattr(request_runner, "ensure_request_started", lambda *_: False)
    simulations = []

    def build_simulation(jobs, now="00:00:30", top_level_yaml="", **minutes):
        store = tmp_path / f"{len(simulations)}.db"
        simulations.append(Simulation(store, build_config(jobs, top_level_yaml), now, **minutes))
        return simulations[-1]

    yield build_simulation
    for simulation in simulations:
        simulation.close()


@pytest.fixture
def project(tmp_path):
    with ProjectFixture(tmp_path) as project:
        yield project
