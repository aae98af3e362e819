"""The real dispatcher and a real store, with a simulated clock and simulated commands."""

from heapq import heappop, heappush
from math import inf
from textwrap import dedent, indent

from pyscheduler.runner import actions
from pyscheduler.runner.dispatcher import Dispatcher
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.store.snapshots.job_cache import read_job_index
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from tests.support.configs import MINUTE, format_test_time, load_config_text, parse_test_time
from tests.support.recording import build_record


def build_config(jobs, top_level_yaml=""):
    """Return a config of non-external jobs from the YAML lines under `jobs:`."""
    return load_config_text(
        f"{top_level_yaml}\ndefaults: {{command: x}}\njobs:\n" + indent(dedent(jobs), "  ")
    )


class Simulation:
    """A simulated daemon, which is also the dispatcher's `ProcessStarter`.

    A job takes one minute unless `minutes` overrides it, and fails while it is in `failing_jobs`.
    """

    def __init__(self, store, config, now, **minutes):
        self.store, self.config, self.now = store, config, _to_timestamp(now)
        # A misspelled keyword argument would otherwise be taken for a job's duration.
        assert minutes.keys() <= config.jobs.keys(), f"minutes names unknown jobs: {list(minutes)}"
        self.durations = {job: duration * MINUTE for job, duration in minutes.items()}
        self.failing_jobs, self.launch_specs = set(), []
        self._connection_context = open_for_writing(store)
        self.connection = self._connection_context.__enter__()
        self.connection.execute("PRAGMA synchronous = OFF")
        self._completions, self._prepared_batch = [], []
        self.restart_dispatcher()

    def close(self):
        self._connection_context.__exit__(None, None, None)

    def restart_dispatcher(self, config=None, **options):
        self.config = config or self.config
        self.dispatcher = Dispatcher(
            self.config, self.store, self, "daemon", clock=lambda: self.now, **options
        )
        return self

    def run_until(self, end):
        """Advance the clock to `end` with the runner active."""
        end = _to_timestamp(end)
        while True:
            self._finish_runs_until(self.now)
            while self.dispatcher.dispatch_due_runs(self.connection):
                self._finish_runs_until(self.now)
            self.dispatcher.dispatch_due_runs(self.connection)
            next_event_at = min(
                self.dispatcher.next_wake_at, self._completions[0][0] if self._completions else inf
            )
            assert next_event_at > self.now, "the runner would spin"
            if self.now >= end:
                return self
            self.now = min(next_event_at, end)

    def simulate_outage_until(self, end):
        """Advance the clock to `end` with no runner. Active runs still finish."""
        self.now = _to_timestamp(end)
        self._finish_runs_until(self.now)
        return self.restart_dispatcher()

    def run_tick(self, called_at, duration_seconds=5 * MINUTE):
        self.simulate_outage_until(called_at)
        self.restart_dispatcher(tick=self.config.ticks.get_nearest_boundary(self.now))
        return self.run_until(self.now + duration_seconds)

    def perform_action(self, action_name, job, *arguments, **options):
        action = getattr(actions, action_name)
        return action(self.config, self.store, job, *arguments, now=self.now, **options)

    def record_external_run(self, job, started, finished, state="success"):
        """Record a finished run of `job` as `pysched exec` would."""
        times = {"started_at": parse_test_time(started), "finished_at": parse_test_time(finished)}
        with write_transaction(self.connection):
            save_record(
                self.connection, build_record(f"{job}{started}", job=job, state=state, **times)
            )

    def build_forecaster(self):
        """Return a forecaster on a `StoreSnapshot`, as the timeline uses."""
        job_index = read_job_index(self.connection, {})
        return Forecaster(self.config, StoreSnapshot(self.connection, job_index, self.now))

    def read_runs(self, *jobs):
        runs = TransactionSnapshot(self.connection, self.now).iter_runs(jobs or None)
        return sorted(runs, key=lambda run: run.id)

    def format_runs(self, *jobs):
        """Return one line per run, such as `dump 02:15 for 02:00, failed`."""
        lines = []
        for run in self.read_runs(*jobs):
            line = f"{run.job} {format_test_time(round(run.started))}"
            if run.scheduled_for is not None and abs(run.scheduled_for - run.started) >= 30:
                line += f" for {format_test_time(run.scheduled_for)}"
            line += "".join(f" {value}" for value in (run.params or {}).values())
            lines.append(line + ("" if run.state == "success" else f", {run.state}"))
        return lines

    def get_process_ids(self):
        return None

    def prepare_batch(self, launch_specs, now):
        self._prepared_batch = launch_specs

    def commit_batch(self):
        for launch_spec in self._prepared_batch:
            self.launch_specs.append(launch_spec)
            end = self.now + self.durations.get(launch_spec["job"], MINUTE)
            state = "failed" if launch_spec["job"] in self.failing_jobs else "success"
            heappush(self._completions, (end, len(self.launch_specs), launch_spec, state))

    def recover_batch(self):
        raise AssertionError("recover_batch was called, but commits do not fail in a simulation")

    def _finish_runs_until(self, instant):
        while self._completions and self._completions[0][0] <= instant:
            end, _, launch_spec, state = heappop(self._completions)
            start_fields = {key: launch_spec[key] for key in ("job", "started_at")}
            record = build_record(
                launch_spec["token"], state=state, finished_at=end, **start_fields
            )
            with write_transaction(self.connection):
                save_record(self.connection, record)


def _to_timestamp(time_value):
    return parse_test_time(time_value) if isinstance(time_value, str) else time_value
