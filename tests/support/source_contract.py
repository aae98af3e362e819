"""The tests that every source type must pass.

To test a type, implement `SourceHarness`, and subclass `SourceContract` with a `harness` fixture.
"""

import json
import time
from abc import ABC, abstractmethod
from contextlib import closing

import pytest

from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.sources.job_access import JobAccess, SourceLogReader
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.workspace.workspace import Workspace
from tests.support.recording import read_rows

SOURCE_NAME = "remote"


class SourceHarness(ABC):
    """Controls the scheduler that a source reads. Job names are the source's, with no prefix."""

    settings: dict  # the source's entry in a config
    has_logs = False  # whether `add_run` can record output

    @abstractmethod
    def add_job(self, name):
        """Define a job that fires daily, and return its name in the source."""

    @abstractmethod
    def remove_job(self, name): ...

    @abstractmethod
    def add_run(self, name, *, succeeds=True, output=""):
        """Record a finished run of the job `name`, later than its earlier runs."""

    @abstractmethod
    def set_reachable(self, is_reachable): ...


class SourceProject:
    """A config with one source, and its store."""

    def __init__(self, directory, settings, extra_yaml=""):
        self.config_path = directory / "scheduler.yaml"
        self.store = directory / ".pysched/runs.db"
        self.write_config(settings, extra_yaml)

    def write_config(self, settings, extra_yaml=""):
        sources = json.dumps({SOURCE_NAME: settings})
        self.config_path.write_text(f"sources: {sources}\n{extra_yaml}")

    @property
    def workspace(self):
        return Workspace(str(self.config_path))

    @property
    def config(self):
        return self.workspace.config

    @property
    def prefix(self):
        return self.config.sources[SOURCE_NAME].prefix

    def sync_once(self, now=None, **options):
        clock = time.time if now is None else lambda: now
        with closing(Synchronizer(self.config, SOURCE_NAME, self.store, clock=clock)) as syncer:
            return syncer.sync_once(**options)

    def read_states(self, name):
        job = self.prefix + name
        rows = sorted(read_rows(self.store, "started_at, id, job, state"))
        return [state for _, _, row_job, state in rows if row_job == job]

    def get_problems(self, now=None):
        with open_monitor(self.workspace, now) as monitor:
            return monitor.get_problems()


class _Interrupt(BaseException):
    """Ends a sync between two batches, as a kill does."""


class SourceContract:
    @pytest.fixture
    def project(self, harness, tmp_path):
        (directory := tmp_path / "project").mkdir()
        return SourceProject(directory, harness.settings)

    def test_jobs_and_runs_arrive_with_their_outcomes(self, harness, project):
        name = harness.add_job("dump")
        harness.add_run(name)
        harness.add_run(name, succeeds=False)
        assert project.sync_once().status.error is None
        job = project.config.jobs[project.prefix + name]
        assert (job.source, job.external, job.command) == (SOURCE_NAME, True, None)
        assert job.clock_schedule.first_after(time.time())
        assert not [note for note in job.origin.notes if note.startswith("Ignored:")]
        assert project.read_states(name) == ["success", "failed"]

    def test_second_sync_changes_nothing(self, harness, project):
        harness.add_run(harness.add_job("dump"))
        project.sync_once()
        tables = [read_rows(project.store, table=table) for table in ("runs", "events")]
        versions = project.config.listing_versions
        assert project.sync_once().changed_run_count == 0
        assert [read_rows(project.store, table=table) for table in ("runs", "events")] == tables
        assert project.config.listing_versions == versions

    def test_later_sync_adds_new_jobs_and_runs(self, harness, project):
        harness.add_run(first_name := harness.add_job("dump"))
        project.sync_once()
        harness.add_run(first_name, succeeds=False)
        harness.add_run(second_name := harness.add_job("index"))
        project.sync_once()
        assert project.read_states(first_name) == ["success", "failed"]
        assert project.read_states(second_name) == ["success"]

    def test_reading_the_history_again_doubles_nothing(self, harness, project):
        harness.add_run(name := harness.add_job("dump"))
        project.sync_once()
        project.write_config(harness.settings | {"history": "31d"})  # discards the cursor
        project.sync_once()
        assert project.read_states(name) == ["success"]

    def test_sync_resumes_after_an_interruption_at_any_batch(self, harness, project):
        name = harness.add_job("dump")
        for succeeds in (True, False, True):
            harness.add_run(name, succeeds=succeeds)

        def interrupt_sync(_):
            raise _Interrupt

        for _ in range(5):
            try:
                project.sync_once(report_progress=interrupt_sync)
            except _Interrupt:
                continue
        project.sync_once()
        assert project.read_states(name) == ["success", "failed", "success"]

    def test_removed_job_keeps_its_history_and_has_no_forecast(self, harness, project):
        harness.add_run(name := harness.add_job("dump"), succeeds=False)
        project.sync_once()
        harness.remove_job(name)
        project.sync_once()
        assert project.read_states(name) == ["failed"]
        with open_monitor(project.workspace) as monitor:
            status = monitor.get_status(project.prefix + name)
        assert (status.next_entry, status.issues) == (None, ())

    def test_excluded_job_is_not_synced(self, harness, project):
        harness.add_run(name := harness.add_job("dump"))
        project.write_config(harness.settings | {"exclude": "*dump*"})
        project.sync_once()
        assert project.prefix + name not in project.config.jobs
        assert project.read_states(name) == []

    def test_outage_is_one_problem_and_the_source_recovers(self, harness, project):
        harness.add_run(name := harness.add_job("dump"))
        project.sync_once()
        harness.set_reachable(False)
        error = project.sync_once().status.error
        assert error and not error.startswith("unexpected")
        in_three_days = time.time() + 3 * 86400
        assert [problem.kind for problem in project.get_problems(in_three_days)] == ["source_down"]
        assert project.read_states(name) == ["success"]
        harness.set_reachable(True)
        assert project.sync_once().status.error is None
        assert "source_down" not in [problem.kind for problem in project.get_problems()]

    def test_log_is_read_to_its_end(self, harness, project):
        if not harness.has_logs:
            pytest.skip("the scheduler keeps no output")
        harness.add_run(name := harness.add_job("dump"), succeeds=False, output="disk is full\n")
        project.sync_once()
        with project.workspace.open_forecaster() as forecaster:
            run = forecaster.snapshot.find_latest_run(project.prefix + name)
        reader = SourceLogReader(JobAccess(project.config, project.store, run.job), run)
        log = b"".join(iter(lambda: reader.read_chunk().data, b""))
        assert log.count(b"disk is full") == 1
