"""The config keys of a `kubernetes` source, and a job's `kubernetes` key."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    PATH_TYPE,
    TEXT_TYPE,
    TIMEZONE_TYPE,
    FieldType,
    build_record_type,
    build_scalar_type,
    list_of,
)
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.model.jobs import KubernetesTarget
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.text import format_suggestion


def _parse_namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise InvalidValue(f"{text!r} is not a namespace; use lower-case letters, digits and -")
    return text


_NAMESPACE_TYPE = build_scalar_type(_parse_namespace)

KUBERNETES_SOURCE_FIELDS: dict[str, FieldType[Any]] = {
    "kubeconfig": PATH_TYPE.with_description("The default is $KUBECONFIG, or ~/.kube/config."),
    "context": TEXT_TYPE.with_description("The default is the kubeconfig's current context."),
    "namespaces": list_of(_NAMESPACE_TYPE).with_description("The default is all of them."),
    "timezone": TIMEZONE_TYPE.with_description(
        "The controller's time zone, for CronJobs with no timeZone. The default is UTC."
    ),
}


def get_kubeconfig_paths(source: SourceConfig) -> str:
    """Return the absolute paths of the kubeconfig of `source`, in the format of `KUBECONFIG`."""
    paths = str(
        source.options.get("kubeconfig") or os.environ.get("KUBECONFIG") or "~/.kube/config"
    )
    return os.pathsep.join(
        os.path.abspath(os.path.expanduser(path)) for path in paths.split(os.pathsep) if path
    )


def read_job_template(path: str | Path) -> dict[str, Any]:
    """Return the Job manifest in the file `path`. Errors quote none of it."""
    try:
        documents = list(filter(None, yaml.safe_load_all(Path(path).read_bytes())))
    except OSError as error:
        raise InvalidValue(f"{path} cannot be read: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InvalidValue(f"{path}:{mark.line + 1 if mark else 1} is not valid YAML") from None
    match documents:
        case [
            {"kind": "Job", "spec": {"template": {"spec": {"containers": [{}, *_]}}}} as manifest
        ]:
            return dict(manifest)
    raise InvalidValue(f"{path} must hold one Job, with spec.template.spec.containers")


def _read_template_path(node: Node, issues: list[ConfigIssue]) -> Path:
    read_job_template(path := PATH_TYPE.convert(node, issues))
    return path


_TARGET_RECORD_TYPE = build_record_type(
    {
        "source": TEXT_TYPE.with_description("A source of type kubernetes, with `actions: true`."),
        "namespace": _NAMESPACE_TYPE.with_description(
            "The default is the template's, the source's first, or the context's."
        ),
        "image": TEXT_TYPE.with_description("The container image. It replaces the template's."),
        "template": FieldType(_read_template_path, TEXT_TYPE.schema).with_description(
            "A Job manifest, relative to this file."
        ),
    },
    required=("source",),
)


def _read_target(node: Node, issues: list[ConfigIssue]) -> tuple[KubernetesTarget, Node] | None:
    issue_count, fields = len(issues), _TARGET_RECORD_TYPE.convert(node, issues)
    if len(issues) > issue_count:
        return None
    if not (fields.get("image") or fields.get("template")):
        raise InvalidValue("add `image` or `template`")
    return KubernetesTarget(**fields), node


# `kubernetes: null` runs a job locally in spite of `defaults`.
KUBERNETES_TYPE = FieldType(_read_target, _TARGET_RECORD_TYPE.schema).with_null_value(())


def check_target_source(
    settings: Mapping[str, Any], sources: Mapping[str, SourceConfig], issues: list[ConfigIssue]
) -> None:
    """Check that the source that the job with `settings` runs on may create Jobs."""
    if not settings.get("kubernetes") or settings.get("external"):
        return
    target, node = settings["kubernetes"]
    if not (source := sources.get(target.source)):
        hint = format_suggestion(target.source, sources) or "; add it under `sources`"
        message = f"unknown source {target.source!r}{hint}"
    elif source.type not in ("kubernetes", ""):  # an invalid source has no type
        message = f"the source {source.name!r} is of type {source.type}, not kubernetes"
    elif source.type and not source.actions:
        message = f"the source {source.name!r} is read-only; set `actions: true` on it"
    else:
        return
    if (issue := node.build_issue(f"kubernetes: {message}")) not in issues:  # once for `defaults`
        issues.append(issue)
