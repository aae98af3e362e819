"""Operator actions. Each is planned once, so that its description is what is then sent."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pyscheduler.errors import SourceError
from pyscheduler.sources.airflow.client import AirflowClient, build_path
from pyscheduler.sources.airflow.replies import ClearedTasks, DagRun
from pyscheduler.sources.airflow.runs import TaskLocator
from pyscheduler.sources.records import ActionRequest
from pyscheduler.text import format_count


class Action(NamedTuple):
    description: str
    perform: Callable[[], str]  # returns a sentence with the result


class ActionPlanner:
    def __init__(self, client: AirflowClient, request: ActionRequest) -> None:
        self._client, self._request = client, request
        self._dag_id, _, self._task_id = request.job.name.partition("/")
        run = request.run or request.workflow_run
        self._run_id = (run and run.correlation_key) or ""
        self._run_label = f"the DAG run {self._run_id}"
        self._task_label = self._task_id
        if request.job.reference == "mapped":
            self._task_label = f"every map index of {self._task_id}"

    def plan_action(self) -> Action:
        """Return the action, without I/O. Raises `SourceError` if Airflow has no equivalent."""
        request = self._request
        if request.kind in ("hold", "release"):
            return self._plan_pause()
        is_dag_run = request.kind == "run" and not self._task_id
        has_failed = request.run is not None and request.run.state == "failed"
        if is_dag_run and not (has_failed or request.is_date_requested):
            return self._plan_trigger()
        if not self._run_id:
            scope = f" of {request.run_date}" if request.run_date else ""
            raise SourceError(f"{self._dag_id} has no DAG run{scope} to act on")
        if is_dag_run:
            tasks = "the failed tasks" if has_failed else "all tasks"
            description = f"clear {tasks} of {self._run_label}, to run again"
            return Action(description, partial(self._clear_tasks, only_failed=has_failed))
        if request.kind == "run":
            scope = " and its downstream tasks" if request.downstream else ""
            description = f"clear {self._task_label}{scope} in {self._run_label}, to run again"
            return Action(description, partial(self._clear_tasks, only_failed=False))
        return self._plan_state_change()

    def _plan_pause(self) -> Action:
        dag_id, is_paused = self._dag_id, self._request.kind == "hold"
        if self._request.until is not None:
            raise SourceError("a pause in Airflow has no expiry; hold the DAG without a duration")

        def set_paused() -> str:
            self._send("PATCH", build_path("dags", dag_id), {"is_paused": is_paused})
            return f"{'Paused' if is_paused else 'Unpaused'} the DAG {dag_id}."

        if is_paused:
            return Action(f"pause the whole DAG {dag_id}", set_paused)
        effect = "which at once runs the latest firing that it missed, or all with catchup"
        return Action(f"unpause the whole DAG {dag_id}, {effect}", set_paused)

    def _plan_trigger(self) -> Action:
        def trigger_run() -> str:
            path = build_path("dags", self._dag_id, "dagRuns")
            dag_run = self._client.request("POST", path, DagRun, body={"logical_date": None})
            return f"Triggered the DAG run {dag_run.dag_run_id} of {self._dag_id}."

        is_paused = self._request.job.hold_reason is not None
        effect = ", which stays queued while the DAG is paused" if is_paused else ""
        return Action(f"trigger a new run of the DAG {self._dag_id}, for now{effect}", trigger_run)

    def _plan_state_change(self) -> Action:
        is_kill = self._request.kind == "kill"
        state = "failed" if is_kill else self._request.outcome or "success"
        if not self._task_id:
            target = self._run_label
            effect = ", which ends its running tasks and skips the pending ones"
            if state == "success":
                effect = ", which ends its unfinished tasks"
        else:
            target = f"{self._task_label} in {self._run_label}"
            effect = ", which lets the tasks that it blocks run" if state == "success" else ""
            if is_kill:
                effect = ", which terminates it at its next heartbeat, with no retry"

        def set_state() -> str:
            locator = TaskLocator(self._dag_id, self._run_id, self._task_id)
            if self._task_id:
                self._send("PATCH", locator.build_path(), {"new_state": state})
            else:
                path = build_path("dags", self._dag_id, "dagRuns", locator.run_id)
                self._send("PATCH", path, {"state": state})
            return f"Marked {target} as {state}."

        return Action(f"mark {target} as {state}{effect}", set_state)

    def _clear_tasks(self, *, only_failed: bool) -> str:
        body = {
            "dag_run_id": self._run_id,
            "task_ids": [self._task_id] if self._task_id else None,
            "include_downstream": self._request.downstream,
            "only_failed": only_failed,
            "dry_run": False,
        }
        path = build_path("dags", self._dag_id, "clearTaskInstances")
        count = self._client.request("POST", path, ClearedTasks, body=body).total_entries
        if not count:
            raise SourceError(f"{self._run_label} has no task to clear")
        return f"Cleared {format_count(count, 'task instance')} of {self._run_label}."

    def _send(self, method: str, path: str, body: object) -> None:
        self._client.request(method, path, dict[str, Any], body=body)
