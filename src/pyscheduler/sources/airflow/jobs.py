"""The jobs of a DAG: one for its DAG runs, and one for each task."""

from collections.abc import Iterator
from typing import Any

import msgspec

from pyscheduler.schedule.model.jobs import WorkflowRole
from pyscheduler.sources.airflow.catalog import DagRecord
from pyscheduler.sources.airflow.dag_links import DagLinks
from pyscheduler.sources.airflow.definitions import TaskDefinition
from pyscheduler.sources.airflow.replies import Dag, to_seconds
from pyscheduler.sources.records import SyncedJob

type _Settings = dict[str, Any]

# A trigger rule's `on` and `trigger`, and whether it runs although an upstream was skipped.
_TRIGGER_RULES = {
    "all_success": ("success", "all", False),
    "all_failed": ("failure", "all", False),
    "all_done": ("done", "all", True),
    "all_done_setup_success": ("done", "all", True),
    "all_done_min_one_success": ("done", "all", False),
    "one_success": ("success", "any", False),
    "one_failed": ("failure", "any", False),
    "one_done": ("done", "any", False),
    "none_failed": ("success", "all", True),
    "none_failed_min_one_success": ("success", "all", True),
    "none_skipped": ("done", "all", False),
}
# Any other rule, such as `all_skipped`, gives a conditional entry, which is never late.
_OTHER_TRIGGER_RULE = ("failure", "all", False)


def iter_dag_jobs(dag: Dag, record: DagRecord, links: DagLinks) -> Iterator[SyncedJob]:
    dag_id, definition = dag.dag_id, record.definition
    common = {"timezone": record.timetable.zone, "tags": sorted(tag.name for tag in dag.tags)}
    start_settings = _build_start_settings(dag_id, record, links)
    location = dag.relative_fileloc or ""
    hold_reason = "the DAG is paused in Airflow" if dag.is_paused else None
    next_start = None if dag.is_paused else to_seconds(dag.next_dagrun_run_after)
    deadline_settings, deadline_notes = _convert_deadline_alerts(dag, record, links)
    upstream_ids = {task_id for task in definition.tasks.values() for task_id in task.upstream_ids}
    final_jobs = [f"{dag_id}/{task_id}" for task_id in definition.tasks.keys() - upstream_ids]
    labels = {"description": dag.description or "", "owner": ", ".join(sorted(dag.owners))}
    yield SyncedJob(
        dag_id,
        common | start_settings | deadline_settings | labels,
        location,
        (*record.timetable.list_notes(), *_list_asset_notes(dag, record, links), *deadline_notes),
        hold_reason=hold_reason,
        next_start=next_start,
        reference=msgspec.json.encode(record).decode(),
        workflow=WorkflowRole(dag_id, tuple(sorted(final_jobs))),
    )
    root_task_ids = set(definition.root_task_ids)
    for task_id, task in definition.tasks.items():
        name, is_root = f"{dag_id}/{task_id}", task_id in root_task_ids
        on, trigger, ignores_skips = _TRIGGER_RULES.get(task.trigger_rule, _OTHER_TRIGGER_RULE)
        settings: _Settings = common | {"description": task.operator, "owner": task.owner}
        edges = list(start_settings.get("depends_on", ())) if is_root else []
        if is_root:
            settings |= start_settings
        else:
            settings["trigger"] = trigger
            upstreams = [f"{dag_id}/{upstream_id}" for upstream_id in task.upstream_ids]
            edges += ({"job": upstream, "on": on, "per": "run"} for upstream in upstreams)
            if (on, trigger) == ("success", "all"):
                # A sensor's own duration says nothing about when its target will finish.
                edges += (edge for job in upstreams for edge in _list_sensor_edges(job, links))
        edges += _list_sensor_edges(name, links)
        if edges:
            settings["depends_on"] = edges
        if task.retries:
            settings["retries"] = {
                "count": min(task.retries, 1000),
                "delay": f"{task.retry_delay}s",
            }
        yield SyncedJob(
            name,
            settings,
            location,
            tuple(_iter_task_notes(task)),
            hold_reason=hold_reason,
            next_start=next_start if is_root else None,
            reference="mapped" if task.is_mapped else "",
            workflow=WorkflowRole(dag_id, ignores_skips=ignores_skips, is_sensor=task.is_sensor),
        )


def _build_start_settings(dag_id: str, record: DagRecord, links: DagLinks) -> _Settings:
    """Return the keys that start a DAG run, which the DAG shares with its root tasks."""
    if not (activation := links.activations.get(dag_id)):
        return {"schedule": record.timetable.build_settings() or "manual"}
    jobs = dict.fromkeys(activator.job for activator in activation.activators)
    edges = [{"job": job, "per": "run"} for job in jobs]
    edges += ({"job": job} for job in activation.required_jobs)
    return {"depends_on": edges, "trigger": "any" if len(jobs) > 1 else "all"}


def _list_sensor_edges(name: str, links: DagLinks) -> list[_Settings]:
    return [{"job": job, "run_date": offset} for job, offset in links.awaited_jobs.get(name, ())]


def _convert_deadline_alerts(
    dag: Dag, record: DagRecord, links: DagLinks
) -> tuple[_Settings, list[str]]:
    """Return the earliest alert as a `deadline`, and a note on each that has no equivalent."""
    offsets = {"DagRunQueuedAtDeadline": 0.0, "DagRunLogicalDateDeadline": 0.0}
    if dag.next_dagrun_logical_date and dag.next_dagrun_run_after:
        offset = dag.next_dagrun_logical_date - dag.next_dagrun_run_after
        offsets["DagRunLogicalDateDeadline"] = offset.total_seconds()
    durations, notes = [], []
    for alert in record.definition.deadline_alerts:
        seconds = (alert.interval or 0) + offsets.get(alert.reference_type, -float("inf"))
        # The deadline of a follower would count from the firing of its upstream DAG.
        if seconds >= 1 and dag.dag_id not in links.activations:
            durations.append(int(seconds))
        else:
            notes.append(f"Airflow's deadline alert ({alert.reference_type}) is not tracked.")
    return {"deadline": f"{min(durations)}s"} if durations else {}, notes


def _list_asset_notes(dag: Dag, record: DagRecord, links: DagLinks) -> list[str]:
    if not record.definition.asset_condition:
        return []
    if dag.dag_id not in links.activations:
        return ["It depends on asset events that are not forecast."]
    if not all(record.definition.producers.values()):
        return ["No task produces one of its assets, so that asset's events are not forecast."]
    return []


def _iter_task_notes(task: TaskDefinition) -> Iterator[str]:
    if task.trigger_rule != "all_success":
        yield f"Its trigger rule is {task.trigger_rule}."
    if task.is_mapped:
        yield "It is mapped, and succeeds in a DAG run only if no map index fails."
    if task.depends_on_past:
        yield "Airflow starts it only after its previous run has succeeded (depends_on_past)."
