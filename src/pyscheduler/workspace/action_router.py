"""Routing of operator actions: to a job's source, or else to `runner.actions`."""

from contextlib import closing
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from pyscheduler.errors import SourceError
from pyscheduler.runner.action_targets import resolve_targets
from pyscheduler.runner.actions import ActionResult, get_operator_name
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.events import Event, EventKind
from pyscheduler.schedule.model.runs import Run
from pyscheduler.sources.job_access import JobAccess
from pyscheduler.sources.records import ActionRequest
from pyscheduler.sources.registry import load_source_class
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.store.tables.events import insert_event
from pyscheduler.store.write_connection import open_for_writing, write_transaction


def is_source_action(forecaster: Forecaster, kind: EventKind, job_name: str) -> bool:
    """Return whether the action `kind` is for the job's source to perform or refuse."""
    config = forecaster.config
    source = config.sources.get(config.get_job(job_name).source or "")
    if source is None or kind == "ack":
        return False
    if source.prefix or (source.actions and kind in load_source_class(source).supported_actions):
        return True
    # This machine's jobs can be held, marked and, if wrapped, killed like any external job.
    runs = forecaster.snapshot.get_runs_in_progress(job_name, forecaster.now)
    return kind == "kill" and any(run.is_synced for run in runs)


def _find_workflow_run(
    forecaster: Forecaster, job_name: str, run_date: date | None, firing: float | None
) -> Run | None:
    """Return a run in the latest workflow run that has `run_date` and `firing`, where given.

    Workflow runs are often off the schedule, and a task that was blocked has no run of its own.
    """
    snapshot, workflow = forecaster.snapshot, forecaster.config.get_job(job_name).workflow
    assert workflow
    name = workflow.name if workflow.name in forecaster.config.jobs else job_name
    if run_date is None:
        return snapshot.find_latest_run(name)
    firings = [firing] if firing else snapshot.get_recorded_firings(name, run_date, run_date)
    runs = [run for time in firings for run in snapshot.get_runs_by_date(name, run_date, time)]
    return max(runs, key=lambda run: run.started, default=None)


class SourceAction:
    """An action that a source will perform, once the operator has confirmed its effect.

    Callers set the options of `request`, such as `outcome`, before they describe it.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        store_path: Path,
        kind: EventKind,
        job_name: str,
        run_date: date | None = None,
        firing: float | None = None,
    ) -> None:
        """Raise `PyschedError` with the reason if the action is refused. It sends nothing."""
        self._config, self._store_path, self._job_name = forecaster.config, store_path, job_name
        self._now = forecaster.now
        self._access = access = JobAccess(self._config, store_path, job_name)
        self._check_action(forecaster, kind)
        run: Run | None = None
        workflow_run, is_date_requested = None, run_date is not None and firing is None
        if kind == "kill":
            runs = forecaster.snapshot.get_runs_in_progress(job_name, forecaster.now)
            run = runs[-1] if runs else None
        elif kind in ("run", "mark") and self._config.get_job(job_name).workflow:
            if workflow_run := _find_workflow_run(forecaster, job_name, run_date, firing):
                run_date, firing = workflow_run.run_date, workflow_run.scheduled_for
                ref = replace(forecaster.matcher.match_run(workflow_run), job=job_name, run=None)
                run = next(reversed(forecaster.find_attempts(ref)), None)
        elif kind in ("run", "mark"):
            ref = resolve_targets(forecaster, job_name, run_date, firing)[-1]
            run_date, firing = ref.run_date, ref.firing
            run = next(reversed(forecaster.find_attempts(ref)), None)
        synced_run = access.find_run(run) if run else None
        self.request = ActionRequest(
            kind,
            access.job,
            synced_run,
            run_date,
            firing,
            who=get_operator_name(),
            workflow_run=access.find_run(workflow_run) if workflow_run else None,
            is_date_requested=is_date_requested,
        )

    def set_options(self, **options: object) -> None:
        """Set fields of `request`. `seconds` is the duration of a hold."""
        if "seconds" in options:
            seconds = options.pop("seconds")
            options["until"] = self._now + seconds if isinstance(seconds, int | float) else None
        self.request = replace(self.request, **options)

    def format_question(self) -> str:
        """Return a question that names the real effect. Raises `SourceError` to refuse."""
        with self._access.use_source() as source:
            return f"On {source.config.name}: {source.describe_action(self.request)}?"

    def perform_action(self) -> ActionResult:
        """Send the action, and sync the source so that its effect shows at once."""
        request = self.request
        # Opened first, because only a user who may write to the store may act.
        with open_for_writing(self._store_path) as connection:
            with self._access.use_source() as source:
                sentence = source.perform_action(request)
            if not source.reports_actions:
                fields = request.who, request.note, request.until, request.run_date, request.outcome
                with write_transaction(connection):
                    insert_event(
                        connection, Event(request.kind, self._job_name, self._now, *fields)
                    )
        self._access.close()
        with closing(Synchronizer(self._config, source.config.name, self._store_path)) as syncer:
            syncer.sync_once()
        return ActionResult(sentence)

    def _check_action(self, forecaster: Forecaster, kind: EventKind) -> None:
        name, source = self._job_name, self._access.source_config
        origin, snapshot = self._config.get_job(name).origin, forecaster.snapshot
        if kind not in load_source_class(source).supported_actions:
            raise SourceError(
                f"the source {source.name}, of type {source.type}, cannot {kind} a job"
            )
        if not source.actions:
            raise SourceError(
                f"the source {source.name} is read-only; to {kind} {name} from here, "
                "set `actions: true` on the source in a config"
            )
        if origin and origin.status != "listed":
            raise SourceError(f"the source {source.name} has not listed a job {name!r}")
        # A Job whose pod cannot start has no run, but may block every later one.
        is_waiting = source.type == "kubernetes" and snapshot.get_synced_job_state(name).wait_reason
        if kind == "kill" and not (
            is_waiting or snapshot.get_runs_in_progress(name, forecaster.now)
        ):
            raise SourceError(f"{name} is not running")
        if kind == "release" and not snapshot.find_hold_at(name, forecaster.now):
            raise SourceError(f"{name} is not held")
