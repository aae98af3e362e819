"""The fields of Kubernetes objects that pysched reads. Decoding skips every other field."""

from datetime import datetime

from msgspec import Struct

DEFAULT_CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"


class _Fields(Struct, frozen=True, gc=False, rename="camel"):
    pass


class OwnerReference(_Fields, frozen=True):
    kind: str
    name: str
    uid: str


class Metadata(_Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def created_at(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0

    def get_annotation(self, name: str) -> str:
        return (self.annotations or {}).get(name, "")

    def find_owner(self, kind: str) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.kind == kind), None)


class Condition(_Fields, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class CronJobSpec(_Fields, frozen=True):
    schedule: str = ""
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: str = "Allow"
    starting_deadline_seconds: int | None = None


class CronJobStatus(_Fields, frozen=True):
    active: tuple[Metadata, ...] = ()
    last_schedule_time: datetime | None = None


class CronJob(_Fields, frozen=True):
    metadata: Metadata
    spec: CronJobSpec = CronJobSpec()
    status: CronJobStatus = CronJobStatus()


class JobStatus(_Fields, frozen=True):
    conditions: tuple[Condition, ...] = ()
    start_time: datetime | None = None
    succeeded: int = 0
    failed: int = 0


class Job(_Fields, frozen=True):
    metadata: Metadata
    status: JobStatus = JobStatus()

    def find_condition(self, *types: str) -> Condition | None:
        conditions = self.status.conditions
        return next((c for c in conditions if c.type in types and c.status == "True"), None)

    @property
    def final_condition(self) -> Condition | None:
        """`SuccessCriteriaMet` and `FailureTarget` precede it, while pods still terminate."""
        return self.find_condition("Complete", "Failed")


class StateDetails(_Fields, frozen=True):
    reason: str = ""
    exit_code: int | None = None
    finished_at: datetime | None = None


class ContainerState(_Fields, frozen=True):
    waiting: StateDetails | None = None
    running: StateDetails | None = None
    terminated: StateDetails | None = None


class ContainerStatus(_Fields, frozen=True):
    name: str
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()

    @property
    def termination(self) -> StateDetails | None:
        """The latest termination, which precedes a restart if the container is alive."""
        return self.state.terminated or self.last_state.terminated

    @property
    def has_started(self) -> bool:
        return bool(self.state.running or self.termination)


class Container(_Fields, frozen=True):
    name: str


class PodSpec(_Fields, frozen=True):
    containers: tuple[Container, ...] = ()
    node_name: str | None = None


class PodStatus(_Fields, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(_Fields, frozen=True):
    metadata: Metadata
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


type Resource = CronJob | Job | Pod
