"""Operator actions on a CronJob."""

import os
import time
from datetime import UTC, datetime
from typing import Any

from pyscheduler.errors import SourceError
from pyscheduler.sources.kubernetes.client import ApiError, KubernetesClient, build_path
from pyscheduler.sources.kubernetes.cron_jobs import (
    INSTANTIATE_ANNOTATION,
    SCHEDULED_TIME_ANNOTATION,
)
from pyscheduler.sources.kubernetes.job_runs import get_cron_job_name
from pyscheduler.sources.kubernetes.resources import Job
from pyscheduler.sources.records import ActionRequest
from pyscheduler.text import join_words

MAX_JOB_NAME_LENGTH = 63  # it becomes a label value


def describe_action(request: ActionRequest) -> str:
    name = request.job.name
    if request.downstream:
        raise SourceError("Kubernetes has no dependencies to rerun; run each job by itself")
    if request.until is not None:
        raise SourceError("a CronJob cannot be suspended for a set time; omit the duration")
    return {
        "run": f"create a Job from the CronJob {name}, regardless of its concurrencyPolicy",
        "kill": f"delete the unfinished Jobs of the CronJob {name}, with their pods and logs",
        "hold": f"suspend the CronJob {name}",
        "release": f"resume the CronJob {name}, which may start its last missed firing at once",
    }[request.kind]


def perform_action(client: KubernetesClient, request: ActionRequest) -> str:
    describe_action(request)
    namespace, _, name = request.job.name.partition("/")
    if request.kind == "run":
        return f"created the Job {namespace}/{_create_job(client, namespace, name, request.firing)}"
    if request.kind == "kill":
        return _delete_unfinished_jobs(client, namespace, request.job.name)
    body = {"spec": {"suspend": request.kind == "hold"}}
    client.send_request("PATCH", build_path(namespace, "cronjobs", name), dict, body)
    return f"{'suspended' if request.kind == 'hold' else 'resumed'} the CronJob {request.job.name}"


def fetch_cron_job(client: KubernetesClient, namespace: str, name: str) -> dict[str, Any]:
    return client.send_request("GET", build_path(namespace, "cronjobs", name), dict)


def delete_job(
    client: KubernetesClient, namespace: str, name: str, propagation: str = "Background"
) -> None:
    """Delete the Job `name` if it exists. With no `propagation`, its pods would keep running."""
    try:
        path = build_path(namespace, "jobs", name)
        client.send_request("DELETE", path, dict, propagationPolicy=propagation)
    except ApiError as error:
        if error.status != 404:
            raise


def _create_job(client: KubernetesClient, namespace: str, name: str, firing: float | None) -> str:
    """Do what `kubectl create job --from=cronjob/NAME` does, and return the Job's name."""
    cron_job = fetch_cron_job(client, namespace, name)
    template, uid = cron_job["spec"]["jobTemplate"], cron_job["metadata"]["uid"]
    template_metadata = template.get("metadata") or {}
    annotations = {**template_metadata.get("annotations", {}), INSTANTIATE_ANNOTATION: "manual"}
    if firing is not None and firing <= time.time():  # so that it counts as a rerun of that firing
        annotations[SCHEDULED_TIME_ANNOTATION] = datetime.fromtimestamp(firing, UTC).isoformat()
    suffix = f"-manual-{os.urandom(3).hex()}"
    job_name = name[: MAX_JOB_NAME_LENGTH - len(suffix)].rstrip(".-") + suffix
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": name, "uid": uid}
    metadata = {
        "name": job_name,
        "labels": template_metadata.get("labels"),
        "annotations": annotations,
        "ownerReferences": [owner | {"controller": True}],
    }
    body = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}
    client.send_request("POST", build_path(namespace, "jobs"), dict, body)
    return job_name


def _delete_unfinished_jobs(client: KubernetesClient, namespace: str, cron_job_name: str) -> str:
    jobs, _ = client.list_objects(build_path(namespace, "jobs"), Job)
    names = [
        job.metadata.name
        for job in jobs
        if job.metadata.find_owner("CronJob")
        and get_cron_job_name(job) == cron_job_name
        and not job.final_condition
    ]
    if not names:
        raise SourceError(f"the CronJob {cron_job_name} has no unfinished Job")
    for name in names:
        delete_job(client, namespace, name)
    return f"deleted the Job{'s' * (len(names) > 1)} {join_words(names)}"
