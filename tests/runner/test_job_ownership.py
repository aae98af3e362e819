"""Two configs cannot run a job of the same name in one store."""

import shutil

import pytest

from pyscheduler.config import load_config
from pyscheduler.runner import actions
from pyscheduler.runner.daemon import Daemon
from pyscheduler.runner.job_ownership import JobOwnershipError
from pyscheduler.runner.tick import run_tick
from tests.support.configs import HOUR, parse_test_time
from tests.support.recording import wait_until

NOW = parse_test_time("01:00")


def write_config(path, command, job="backup"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f'tick_every: 1h\njobs:\n  {job}: {{command: "{command}", schedule: "0 0 1 1 *"}}\n'
    )
    return path


def tick_config(config_path, now=NOW, store=None):
    config = load_config(config_path)
    return run_tick(config, store or config.store, clock=lambda: now)


@pytest.fixture
def staging(tmp_path):
    tick_config(path := write_config(tmp_path / "project" / "staging.yaml", "echo staging"))
    return path


@pytest.fixture
def production(tmp_path):
    return write_config(tmp_path / "project" / "production.yaml", "echo production")


def test_tick_is_refused_until_other_heartbeat_is_overdue(staging, production):
    with pytest.raises(JobOwnershipError) as error:
        tick_config(production, NOW + HOUR)
    assert str(staging) in str(error.value) and str(production) in str(error.value)
    tick_config(production, NOW + 2 * HOUR)
    with pytest.raises(JobOwnershipError):
        tick_config(staging, NOW + 2 * HOUR)


def test_daemon_and_manual_run_are_refused(staging, production):
    config = load_config(production)
    with pytest.raises(JobOwnershipError):
        Daemon(config, config.store, clock=lambda: NOW).run()
    with pytest.raises(JobOwnershipError):
        actions.run(config, config.store, "backup", now=NOW)


def test_configs_with_different_jobs_share_store(staging):
    assert tick_config(write_config(staging.with_name("other.yaml"), "x", job="report")).runs == []


def test_moved_and_copied_configs_are_accepted(staging, tmp_path):
    tick_config(shutil.copy(staging, staging.with_name("copy.yaml")))
    tick_config(shutil.copytree(staging.parent, tmp_path / "copy") / staging.name)
    moved_directory = staging.parent.rename(tmp_path / "moved")
    assert tick_config(moved_directory / staging.name).runs == []


def test_symlink_to_new_release_is_same_config(tmp_path):
    for release in "12":
        write_config(tmp_path / release / "scheduler.yaml", f"echo {release}")
        (tmp_path / "next").symlink_to(tmp_path / release)
        (tmp_path / "next").rename(tmp_path / "current")
        result = tick_config(tmp_path / "current" / "scheduler.yaml", store=tmp_path / "runs.db")
        assert result.runs == []


def test_reload_that_adds_job_of_other_config_is_not_applied(project):
    project.set_clock(NOW)
    tick_config(write_config(project.directory / "other.yaml", "echo other"))
    daemon, _ = project.write_config("report: {command: x}").start_daemon_thread()
    project.write_config("backup: {command: x}")
    wait_until(lambda: any("other.yaml" in message for message in project.messages))
    assert list(daemon.config.jobs) == ["report"]
