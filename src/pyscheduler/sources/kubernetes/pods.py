"""What the pods of a Job tell about it: whether it has started, and how it ended."""

from collections.abc import Iterable, Sequence

from pyscheduler.sources.kubernetes.client import KubernetesClient, build_path
from pyscheduler.sources.kubernetes.resources import (
    DEFAULT_CONTAINER_ANNOTATION,
    ContainerStatus,
    Job,
    Pod,
)

JOB_NAME_LABEL = "job-name"  # unlike `batch.kubernetes.io/job-name`, every version sets it

# Every pod passes through these.
_STARTUP_REASONS = frozenset({"ContainerCreating", "PodInitializing", ""})
# A pod that is still starting after this long is reported as waiting.
MAX_STARTUP_SECONDS = 120


def sort_pods(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: (pod.metadata.created_at, pod.metadata.name))


def fetch_job_pods(client: KubernetesClient, namespace: str, name: str, uid: str) -> list[Pod]:
    """Return the pods of the Job `name`, oldest first. `uid` excludes an earlier Job's."""
    selector = f"{JOB_NAME_LABEL}={name}"
    pods, _ = client.list_objects(build_path(namespace, "pods"), Pod, labelSelector=selector)
    return sort_pods(pod for pod in pods if get_job_uid(pod) == uid)


def get_job_uid(pod: Pod) -> str:
    return owner.uid if (owner := pod.metadata.find_owner("Job")) else ""


def find_main_container(pod: Pod) -> ContainerStatus | None:
    """Return the container whose log and exit code stand for `pod`, once one has started.

    That is a failed init container, or else the default container, unless only another failed.
    """
    containers = pod.spec.containers
    default_name = pod.metadata.get_annotation(DEFAULT_CONTAINER_ANNOTATION)
    default_name = default_name or (containers[0].name if containers else "")
    started = [status for status in pod.status.container_statuses if status.has_started]
    started.sort(key=lambda status: status.name != default_name)
    if not started:
        return next(filter(_has_failed, pod.status.init_container_statuses), None)
    if pod.status.phase == "Failed":
        return next(filter(_has_failed, started), started[0])
    return started[0] if started[0].name == default_name else None


def _has_failed(status: ContainerStatus) -> bool:
    return bool(status.termination and status.termination.exit_code)


def find_failed_pod(pods: Sequence[Pod]) -> Pod | None:
    """Return the newest of `pods` that has failed, or whose container has been restarted."""
    for pod in reversed(pods):
        container = find_main_container(pod)
        if pod.status.phase == "Failed" or (container and _has_failed(container)):
            return pod
    return None


def get_exit_details(pod: Pod | None) -> tuple[int | None, str]:
    """Return the exit code of `pod`, and a reason that adds to it, such as `OOMKilled`."""
    container = pod and find_main_container(pod)
    termination = container.termination if container else None
    reason = (pod and pod.status.reason) or (termination and termination.reason) or ""
    return (
        termination.exit_code if termination else None,
        "" if reason in ("Error", "Completed") else reason,
    )


def has_job_started(job: Job, pods: Sequence[Pod]) -> bool:
    """Return whether a container has run. A Job is active even while its pod cannot start."""
    return bool(job.status.succeeded or job.status.failed) or any(
        pod.status.phase != "Pending" or find_main_container(pod) or _is_initializing(pod)
        for pod in pods
    )


def _is_initializing(pod: Pod) -> bool:
    statuses = pod.status.init_container_statuses
    return any(status.has_started for status in statuses) and not _find_blocking_reason(pod)


def describe_wait(job: Job, pods: Sequence[Pod], now: float) -> str:
    """Return why no pod of the unfinished `job` runs, or "" if one runs or is about to."""
    if job.find_condition("Suspended"):
        return "the Job is suspended"
    if any(pod.status.phase == "Running" or _is_initializing(pod) for pod in pods):
        return ""
    if not pods:
        is_overdue = now - job.metadata.created_at > MAX_STARTUP_SECONDS
        return "no pod was created" if is_overdue and not has_job_started(job, pods) else ""
    if (pod := pods[-1]).is_finished:
        return ""
    is_overdue = now - pod.metadata.created_at > MAX_STARTUP_SECONDS
    return _find_blocking_reason(pod) or ("the pod is pending" if is_overdue else "")


def _find_blocking_reason(pod: Pod) -> str:
    for condition in pod.status.conditions:
        if (condition.type, condition.status) == ("PodScheduled", "False"):
            return ": ".join(filter(None, [condition.reason, condition.message]))
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    reasons = (status.state.waiting.reason for status in statuses if status.state.waiting)
    return next((reason for reason in reasons if reason not in _STARTUP_REASONS), "")
