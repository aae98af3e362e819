"""A Job and its pods as a run."""

from collections.abc import Sequence

from msgspec.structs import replace

from pyscheduler.schedule.model.states import RunState
from pyscheduler.sources.kubernetes.cron_jobs import build_job_name, find_firing
from pyscheduler.sources.kubernetes.pods import find_failed_pod, get_exit_details
from pyscheduler.sources.kubernetes.resources import Condition, CronJob, Job, Pod
from pyscheduler.sources.records import SyncedRun


def get_final_state(condition: Condition) -> RunState:
    if condition.type in ("Complete", "SuccessCriteriaMet"):
        return "success"
    return "timeout" if condition.reason == "DeadlineExceeded" else "failed"


def get_cron_job_name(job: Job) -> str:
    owner = job.metadata.find_owner("CronJob")
    return build_job_name(job.metadata, owner.name if owner else "")


def build_run(
    job: Job, pods: Sequence[Pod], cron_job: CronJob | None, deleted_at: float | None
) -> SyncedRun:
    """Return the run of `job`. `deleted_at` is when it was found deleted, if it was."""
    metadata, start_time = job.metadata, job.status.start_time
    run = SyncedRun(
        metadata.uid,
        get_cron_job_name(job),
        "running",
        start_time.timestamp() if start_time else metadata.created_at,
        scheduled_for=find_firing(job, cron_job),
        host=pods[-1].spec.node_name if pods else None,
        log_reference=metadata.name,
    )
    condition = job.final_condition
    if deleted_at is not None and not condition:
        condition = job.find_condition("SuccessCriteriaMet", "FailureTarget")
    if not condition:
        if deleted_at is None:
            return run
        is_replaced = cron_job and cron_job.spec.concurrency_policy == "Replace"
        reason = "the Job was deleted" + (" (concurrencyPolicy: Replace)" if is_replaced else "")
        return replace(run, state="killed", finished=deleted_at, reason=reason)
    # A failed Job has no completionTime.
    end_time = condition.last_transition_time
    run = replace(
        run,
        state=get_final_state(condition),
        finished=end_time.timestamp() if end_time else run.started,
    )
    if run.state == "success":
        return replace(run, exit_code=0, log_tail=b"")  # clears the tail of a failed pod
    exit_code, pod_reason = get_exit_details(find_failed_pod(pods))
    reason = ", ".join(filter(None, [pod_reason, condition.reason]))
    return replace(run, exit_code=exit_code, reason=reason or None)
