"""The parts of Airflow's replies that the source reads. Other fields are ignored."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

type Time = Annotated[datetime, Meta(tz=True)]


def to_seconds(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


class Token(Struct):
    access_token: str


class ComponentHealth(Struct):
    status: str | None = None


class Health(Struct):
    metadatabase: ComponentHealth
    scheduler: ComponentHealth
    dag_processor: ComponentHealth | None = None


class Tag(Struct, frozen=True):
    name: str


class Dag(Struct, frozen=True):
    dag_id: str
    is_paused: bool
    is_stale: bool = False
    has_import_errors: bool = False
    last_parsed_time: Time | None = None
    relative_fileloc: str | None = None
    description: str | None = None
    timetable_summary: str | None = None
    next_dagrun_run_after: Time | None = None
    next_dagrun_logical_date: Time | None = None
    tags: tuple[Tag, ...] = ()
    owners: tuple[str, ...] = ()


class DagVersion(Struct):
    id: str
    dag_id: str
    created_at: Time


class DagDetails(Struct):
    timezone: str | None = None  # the server's default, whatever the DAG's zone is
    end_date: Time | None = None
    asset_expression: dict[str, Any] | None = None
    latest_dag_version: DagVersion | None = None


class Duration(Struct):
    days: int = 0
    seconds: int = 0


class Task(Struct):
    task_id: str
    downstream_task_ids: list[str] | None = None
    trigger_rule: str | None = None
    operator_name: str | None = None
    owner: str | None = None
    retries: float | None = None
    retry_delay: Duration | None = None
    is_mapped: bool | None = None
    depends_on_past: bool = False
    template_fields: list[str] | None = None


class TaskList(Struct):
    tasks: list[Task]


class TaskReference(Struct):
    dag_id: str
    task_id: str


class Asset(Struct):
    id: int
    producing_tasks: list[TaskReference]


class CreatedDagRun(Struct):
    dag_id: str
    run_id: str


class AssetEvent(Struct):
    timestamp: Time
    created_dagruns: list[CreatedDagRun]
    source_dag_id: str | None = None
    source_run_id: str | None = None


class DagRun(Struct, gc=False):
    dag_id: str
    dag_run_id: str
    run_after: Time
    state: str
    start_date: Time | None = None
    end_date: Time | None = None


class TaskTry(Struct, gc=False):
    id: str
    dag_id: str
    dag_run_id: str
    task_id: str
    map_index: int
    try_number: int
    state: str | None
    start_date: Time | None = None
    end_date: Time | None = None
    max_tries: int = 0
    hostname: str | None = None
    scheduled_when: Time | None = None
    retry_at: Time | None = None
    # These tell apart the iterations of a task in a loop.
    loop_iteration: Any = None
    region_id: str | None = None
    region_index: int | None = None


class RenderedFields(Struct, gc=False):
    """The targets of a sensor or a trigger. Any operator may use these names, with any type."""

    external_dag_id: Any = None
    external_task_id: Any = None
    external_task_ids: Any = None
    external_task_group_id: Any = None
    trigger_dag_id: Any = None


class TaskInstance(TaskTry, kw_only=True, gc=False):
    """The current try of a task in a DAG run."""

    run_after: Time
    rendered_fields: RenderedFields | None = None


class LogReply(Struct):
    content: list[dict[str, Any] | str]
    continuation_token: str | None = None


class ClearedTasks(Struct):
    total_entries: int


# The replies of the private /ui endpoints.


class DependencyNode(Struct):
    id: str


class DependencyGraph(Struct):
    nodes: list[DependencyNode]


class DeadlineAlert(Struct, frozen=True):
    reference_type: str
    interval: float | None = None


class DeadlineAlerts(Struct):
    deadline_alerts: list[DeadlineAlert]


class CalendarHour(Struct):
    date: Time
    state: str


class Calendar(Struct):
    dag_runs: list[CalendarHour]
