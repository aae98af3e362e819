"""Filtering and ordering of the timeline's rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Literal, NamedTuple

from pyscheduler.analysis.job_status import PROBLEM_CONDITIONS, JobStatus
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job

type RowOrder = Literal["dependency", "problems", "next start", "name"]

ROW_ORDERS: tuple[RowOrder, ...] = ("dependency", "problems", "next start", "name")

_MAX_TREE_DEPTH = 8
_STATE_ALIASES: dict[str, tuple[str, ...]] = {
    "failed": ("failed", "timeout", "killed", "lost"),
    "problem": PROBLEM_CONDITIONS,
    "problems": PROBLEM_CONDITIONS,
    "ok": ("success",),
    "overrun": ("overrunning",),
    "ran": ("unknown",),
}


@dataclass(eq=False, slots=True)
class Group:
    """A set of jobs whose rows fold into one."""

    key: str  # the name of `job` if it has one; otherwise no job's name
    label: str
    job_names: list[str]  # including those of nested groups
    parent: Group | None = None
    job: str = ""  # the job that spans the others, such as a DAG's
    source: str = ""  # set if the group is all of one source
    rows: list[Row] = field(default_factory=list)
    state_counts: Counter[str] = field(default_factory=Counter)  # of the statuses computed so far


class Row(NamedTuple):
    job: str  # empty for a group that has no job of its own
    # For each tree level down to this row, whether more rows follow at that level.
    branches: tuple[bool, ...] = ()
    depth: int = 0  # the number of groups around the row
    prefix: str = ""  # the start of `job` that those groups already show
    group: Group | None = None  # the group that this row heads

    @property
    def key(self) -> str:
        return self.group.key if self.group else self.job

    @property
    def label(self) -> str:
        return self.group.label if self.group else self.job.removeprefix(self.prefix)


def build_tree_rows(
    config: Config, job_names: Sequence[str], depth: int = 0, prefix: str = ""
) -> list[Row]:
    """Return rows with each job nested under its first upstream in `job_names`."""
    visible_jobs = set(job_names)
    children: dict[str | None, list[str]] = {}
    for job_name in job_names:
        edges = sorted(
            config.graph.get_forward_edges(job_name), key=lambda edge: edge.run_date != 0
        )
        parent = next((edge.job for edge in edges if edge.job in visible_jobs), None)
        children.setdefault(parent, []).append(job_name)
    rows = []
    stack = [Row(job_name, (), depth, prefix) for job_name in reversed(children.get(None, ()))]
    while stack:
        rows.append(row := stack.pop())
        for index, child in enumerate(reversed(children.get(row.job, ()))):
            branches = (*row.branches[: _MAX_TREE_DEPTH - 1], index > 0)
            stack.append(Row(child, branches, depth, prefix))
    return rows


def sort_job_names(
    order: RowOrder, job_names: Iterable[str], statuses: Mapping[str, JobStatus]
) -> list[str]:
    def get_sort_key(job_name: str) -> tuple[float, str]:
        status = statuses.get(job_name)
        if order == "name" or status is None:
            return inf, job_name.casefold()
        if order == "problems":
            priority_order = (*PROBLEM_CONDITIONS, "running")
            has_priority = status.condition in priority_order
            return priority_order.index(status.condition) if has_priority else inf, ""
        return status.next_entry.start if status.next_entry else inf, ""

    return sorted(job_names, key=get_sort_key)


def matches_filter(terms: Sequence[str], job: Job, status: JobStatus | None) -> bool:
    """Return whether `job` matches all lower-case `terms`.

    A prefix (`state:`, `name:`, `tag:` or `owner:`) restricts a term to that field.
    """
    return all(_matches_term(term, job, status) for term in terms)


def _matches_term(term: str, job: Job, status: JobStatus | None) -> bool:
    condition = status.display_state if status else ""
    match term.partition(":"):
        case "state", ":", query:
            return condition in _STATE_ALIASES.get(query, ()) or condition.startswith(query)
        case "name", ":", query:
            texts: Iterable[str] = (job.name,)
        case "tag", ":", query:
            texts = job.tags
        case "owner", ":", query:
            texts = (job.owner,)
        case _:
            if condition in _STATE_ALIASES.get(term, (term,)):
                return True
            query, texts = term, (job.name, job.owner, job.description, *job.tags)
    return query in "\n".join(texts).casefold()
