"""The Job manifest of a run."""

import re
from collections.abc import Mapping
from math import ceil
from typing import Any

from pyscheduler.config.sections.kubernetes import read_job_template
from pyscheduler.runner.cluster_launcher import ClusterLaunch
from pyscheduler.runner.supervisor.protocol import KILL_GRACE_SECONDS
from pyscheduler.sources.kubernetes.actions import MAX_JOB_NAME_LENGTH
from pyscheduler.sources.kubernetes.resources import DEFAULT_CONTAINER_ANNOTATION

_LABELS = {"app.kubernetes.io/managed-by": "pysched"}
# pysched retries and cleans up. The rest is left over in a template from `kubectl get -o yaml`.
_OMITTED_SPEC_KEYS = frozenset(
    {"ttlSecondsAfterFinished", "backoffLimitPerIndex", "selector", "manualSelector"}
)
_CONTROLLER_LABELS = ("controller-uid", "job-name")


def build_job_name(job: str, token: str) -> str:
    """Return the name of the Job of the claim `token`. The server refuses a second one."""
    prefix = re.sub(r"[^a-z0-9]+", "-", job.lower())[: MAX_JOB_NAME_LENGTH - len(token) - 1]
    return f"{prefix.strip('-') or 'job'}-{token}"


def build_manifest(launch: ClusterLaunch) -> dict[str, Any]:
    """Raise `InvalidValue` if the template cannot be read. `metadata.namespace` may be None."""
    run = launch.spec
    template = read_job_template(launch.template) if launch.template else _build_default_template()
    spec = {key: value for key, value in template["spec"].items() if key not in _OMITTED_SPEC_KEYS}
    spec["backoffLimit"] = 0
    if run["timeout"]:
        # Applies only if the executor is down, because it deletes the pod together with its log.
        spec["activeDeadlineSeconds"] = ceil(run["timeout"]) + KILL_GRACE_SECONDS
    pod = spec["template"]
    pod["metadata"] = _build_metadata(pod.get("metadata") or {}, {})
    pod["spec"]["restartPolicy"] = "Never"
    containers = pod["spec"]["containers"]
    default_name = pod["metadata"]["annotations"].get(DEFAULT_CONTAINER_ANNOTATION)
    container = next((c for c in containers if c.get("name") == default_name), containers[0])
    _apply_launch(container, launch)
    template_metadata = template.get("metadata") or {}
    metadata = _build_metadata(template_metadata, {"pysched/job": run["job"]})
    metadata["name"] = build_job_name(run["job"], run["token"])
    metadata["namespace"] = (
        launch.namespace or template_metadata.get("namespace") or launch.source_namespace
    )
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _build_default_template() -> dict[str, Any]:
    return {"spec": {"template": {"spec": {"containers": [{"name": "main"}]}}}}


def _build_metadata(template: Mapping[str, Any], annotations: dict[str, str]) -> dict[str, Any]:
    labels = {
        name: value
        for name, value in (template.get("labels") or {}).items()
        if name.removeprefix("batch.kubernetes.io/") not in _CONTROLLER_LABELS
    }
    annotations = (template.get("annotations") or {}) | annotations
    return {"labels": labels | _LABELS, "annotations": annotations}


def _apply_launch(container: dict[str, Any], launch: ClusterLaunch) -> None:
    if launch.image:
        container["image"] = launch.image
    if command := launch.spec["command"]:
        container["command"] = list(map(_escape_references, command))
        container.pop("args", None)
    variables = launch.spec["env"]
    # First, so that the template's own variables can refer to them.
    container["env"] = [
        *({"name": name, "value": _escape_references(text)} for name, text in variables.items()),
        *(item for item in container.get("env") or () if item["name"] not in variables),
    ]


def _escape_references(text: str) -> str:
    """The kubelet expands `$(NAME)`, and reduces `$$` to `$`."""
    return text.replace("$", "$$")
