"""The definition of a DAG, which takes several requests and is kept in its job's `reference`."""

from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from pyscheduler.sources.airflow import replies
from pyscheduler.sources.airflow.client import AirflowClient, build_path


class TaskDefinition(Struct, frozen=True, omit_defaults=True):
    upstream_ids: tuple[str, ...] = ()
    trigger_rule: str = "all_success"
    operator: str = ""
    owner: str = ""
    retries: int = 0
    retry_delay: int = 0
    is_mapped: bool = False
    depends_on_past: bool = False
    is_sensor: bool = False  # waits for another DAG
    is_trigger: bool = False  # starts another DAG
    target_dag_id: str | None = None
    # Task ids, and prefixes such as `group.`. Empty for the whole DAG, or until the task has run.
    target_tasks: tuple[str, ...] = ()


class AssetCondition(Struct, frozen=True, omit_defaults=True):
    """An asset, or a combination of `operands`."""

    asset_id: int | None = None  # None for an alias or an unresolved reference
    operands: tuple[AssetCondition, ...] = ()
    requires_all: bool = False


class DagDefinition(Struct, frozen=True, omit_defaults=True, dict=True):
    tasks: dict[str, TaskDefinition]
    version_id: str = ""
    default_zone: str = "UTC"
    end_date: float | None = None
    asset_condition: AssetCondition | None = None
    producers: dict[int, tuple[str, ...]] = {}  # job names, by asset id
    deadline_alerts: tuple[replies.DeadlineAlert, ...] = ()

    @cached_property
    def root_task_ids(self) -> list[str]:
        return [
            task_id
            for task_id, task in self.tasks.items()
            if not task.upstream_ids or task.trigger_rule == "always"
        ]


def find_target(fields: replies.RenderedFields | None) -> tuple[str, tuple[str, ...]] | None:
    """Return the `target_dag_id` and `target_tasks` that an executed sensor or trigger shows."""
    if not fields or not isinstance(dag_id := fields.external_dag_id or fields.trigger_dag_id, str):
        return None
    task_ids = fields.external_task_ids or [fields.external_task_id]
    if group_id := fields.external_task_group_id:
        task_ids = [f"{group_id}."]
    task_ids = task_ids if isinstance(task_ids, list) else []
    return dag_id, tuple(task_id for task_id in task_ids if isinstance(task_id, str))


class DefinitionReader:
    """Reads definitions for one sync. It requests what DAGs share only once."""

    def __init__(self, client: AirflowClient) -> None:
        self._client = client

    def read_definition(self, dag_id: str) -> DagDefinition | None:
        """Return None if the DAG has been deleted since it was listed."""
        client = self._client
        details = client.read_optional(build_path("dags", dag_id, "details"), replies.DagDetails)
        task_list = client.read_optional(build_path("dags", dag_id, "tasks"), replies.TaskList)
        if not (details and task_list):
            return None
        upstream_ids: dict[str, list[str]] = {}
        for task in task_list.tasks:
            for downstream_id in task.downstream_task_ids or ():
                upstream_ids.setdefault(downstream_id, []).append(task.task_id)
        tasks = {
            task.task_id: self._build_task(dag_id, task, upstream_ids.get(task.task_id, []))
            for task in sorted(task_list.tasks, key=lambda task: task.task_id)
        }
        path = build_path("dags", dag_id, "deadlineAlerts")
        alerts = client.read_private(path, replies.DeadlineAlerts)
        condition = _parse_condition(details.asset_expression) if details.asset_expression else None
        return DagDefinition(
            tasks,
            details.latest_dag_version.id if details.latest_dag_version else "",
            details.timezone or "UTC",
            replies.to_seconds(details.end_date),
            condition,
            self.get_producers(condition) if condition else {},
            tuple(alerts.deadline_alerts) if alerts else (),
        )

    def get_producers(self, condition: AssetCondition) -> dict[int, tuple[str, ...]]:
        if condition.asset_id is not None:
            return {condition.asset_id: self._producers.get(condition.asset_id, ())}
        return {
            asset_id: names
            for operand in condition.operands
            for asset_id, names in self.get_producers(operand).items()
        }

    def _build_task(
        self, dag_id: str, task: replies.Task, upstream_ids: list[str]
    ) -> TaskDefinition:
        field_names, delay = task.template_fields or (), task.retry_delay or replies.Duration()
        definition = TaskDefinition(
            tuple(sorted(upstream_ids)),
            task.trigger_rule or "all_success",
            task.operator_name or "",
            task.owner or "",
            int(task.retries or 0),
            delay.days * 86400 + delay.seconds if task.retries else 0,
            bool(task.is_mapped),
            task.depends_on_past,
            # ExternalTaskMarker has these fields too, but does not wait.
            is_sensor="external_task_ids" in field_names,
            is_trigger="trigger_dag_id" in field_names,
        )
        if (definition.is_sensor or definition.is_trigger) and (
            target := self._read_target(dag_id, task.task_id)
        ):
            return msgspec.structs.replace(
                definition, target_dag_id=target[0], target_tasks=target[1]
            )
        return definition

    def _read_target(self, dag_id: str, task_id: str) -> tuple[str, tuple[str, ...]] | None:
        path = build_path("dags", dag_id, "dagRuns", "~", "taskInstances")
        query = {"task_id": task_id, "order_by": "-id", "limit": "5"}
        instances, _ = self._client.read_page(path, "task_instances", replies.TaskInstance, query)
        targets = (find_target(instance.rendered_fields) for instance in instances)
        if target := next(filter(None, targets), None):
            return target
        target_dag_id = self._declared_targets.get((dag_id, task_id))
        return (target_dag_id, ()) if target_dag_id else None

    @cached_property
    def _producers(self) -> dict[int, tuple[str, ...]]:
        assets = self._client.iter_items(build_path("assets"), "assets", replies.Asset, {})
        return {
            asset.id: tuple(sorted(f"{t.dag_id}/{t.task_id}" for t in asset.producing_tasks))
            for asset in assets
        }

    @cached_property
    def _declared_targets(self) -> dict[tuple[str, str], str]:
        """The target DAG of each sensor and trigger, which is known before the task has run."""
        graph = self._client.read_private(build_path("dependencies"), replies.DependencyGraph)
        targets = {}
        for node in graph.nodes if graph else ():
            match node.id.split(":"):
                case ["sensor", target, dag_id, task_id] | ["trigger", dag_id, target, task_id]:
                    targets[dag_id, task_id] = target
        return targets


def _parse_condition(expression: Any) -> AssetCondition:
    match expression:
        case {"all": list(operands)} | {"any": list(operands)}:
            conditions = tuple(map(_parse_condition, operands))
            return AssetCondition(operands=conditions, requires_all="all" in expression)
        case {"asset": {"id": int(asset_id)}}:
            return AssetCondition(asset_id)
    return AssetCondition()
