"""Lookup and validation of job and tag names."""

from collections.abc import Collection

from pyscheduler.errors import InvalidValue
from pyscheduler.text import format_suggestion
from pyscheduler.workspace.workspace import Workspace


def list_job_names(workspace: Workspace) -> list[str]:
    """Return the names of the config's jobs, then those that exist only in the store."""
    with workspace.open_forecaster() as forecaster:
        return list(dict.fromkeys([*forecaster.config.jobs, *forecaster.snapshot.get_job_names()]))


def validate_names(
    kind: str, requested_names: Collection[str], valid_names: Collection[str]
) -> None:
    for name in requested_names:
        if name not in valid_names:
            raise InvalidValue(f"unknown {kind} {name!r}{format_suggestion(name, valid_names)}")


def validate_job_names(requested_names: Collection[str], workspace: Workspace) -> None:
    if any(name not in workspace.config.jobs for name in requested_names):
        validate_names("job", requested_names, list_job_names(workspace))
