"""Grouping of the timeline's rows by source, DAG, tag or owner."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from pyscheduler.analysis.job_status import PROBLEM_CONDITIONS
from pyscheduler.monitoring.status_cache import StatusCache
from pyscheduler.schedule.model.config import Config
from pyscheduler.tui.timeline.rows import Group, Row, RowOrder, build_tree_rows

type Grouping = Literal["none", "source", "DAG", "tag", "owner"]

GROUPINGS: tuple[Grouping, ...] = ("none", "source", "DAG", "tag", "owner")

_WORST_FIRST_STATES = (
    *PROBLEM_CONDITIONS,
    *("delayed", "retrying", "running", "queued", "held", "waiting", "success", "unknown"),
)
_STATE_RANKS = {state: rank for rank, state in enumerate(_WORST_FIRST_STATES)}


def sort_group_states(group: Group) -> list[tuple[str, int]]:
    """Return `(state, job_count)` for the members of `group`, worst first."""
    counts = (+group.state_counts).items()
    return sorted(counts, key=lambda item: (_STATE_RANKS.get(item[0], len(_STATE_RANKS)), item[0]))


class RowTree:
    """The rows of `job_names`, which are sorted by `order`, nested in their groups."""

    def __init__(
        self, config: Config, job_names: Sequence[str], grouping: Grouping, order: RowOrder
    ) -> None:
        self._config, self._grouping, self._order = config, grouping, order
        self.job_names = job_names
        self.groups: dict[str, Group] = {}  # by key
        self.parents: dict[str, Group] = {}  # the innermost group around a row, by the row's key
        self._states: dict[str, str] = {}
        self._status_version = -1
        self.rows = self._build_rows()

    def iter_rows(self, is_folded: Callable[[Group], bool]) -> Iterator[Row]:
        stack = self.rows[::-1]
        while stack:
            yield (row := stack.pop())
            if row.group and not is_folded(row.group):
                stack += reversed(row.group.rows)

    def iter_ancestors(self, key: str) -> Iterator[Group]:
        """Yield the groups around the row `key`, innermost first."""
        group = self.parents.get(key)
        while group:
            yield group
            group = group.parent

    def update_state_counts(self, status_cache: StatusCache) -> list[Group]:
        """Count the states that changed, and return the groups around each new problem."""
        problem_groups: list[Group] = []
        for name in status_cache.get_jobs_changed_since(self._status_version):
            status, groups = status_cache.by_job[name], list(self.iter_ancestors(name))
            if status.issues and status.condition in PROBLEM_CONDITIONS:
                problem_groups += groups
            previous_state, self._states[name] = self._states.get(name), status.display_state
            for group in [*groups, self.groups[name]] if name in self.groups else groups:
                group.state_counts[self._states[name]] += 1
                if previous_state:
                    group.state_counts[previous_state] -= 1
        self._status_version = status_cache.condition_version
        return problem_groups

    def _build_rows(self) -> list[Row]:
        names, grouping = self.job_names, self._grouping
        if grouping == "none":
            return self._arrange_jobs(names, None, "")
        rows: list[Row] = []
        if grouping == "DAG":
            workflow_names = {name for name in names if self._config.get_job(name).workflow}
            rows = self._nest_workflows([n for n in names if n in workflow_names], None, "")
            names = [name for name in names if name not in workflow_names]
        names_by_label: dict[str, list[str]] = {}
        get_label = self._build_label_getter()
        for name in names:
            names_by_label.setdefault(get_label(name), []).append(name)
        labels = list(names_by_label)
        if self._order in ("dependency", "name"):
            # pysched's own jobs precede the sources. Any other remainder is last.
            labels.sort(key=lambda label: (bool(label) == (grouping == "source"), label.casefold()))
        for label in labels:
            group = self._build_group(label, names_by_label[label])
            rows.append(Row("", group=group))
        return rows

    def _build_label_getter(self) -> Callable[[str], str]:
        get_job, graph = self._config.get_job, self._config.graph
        if self._grouping == "source":
            return lambda name: get_job(name).source or ""
        if self._grouping == "tag":
            return lambda name: next(iter(get_job(name).tags), "")
        if self._grouping == "owner":
            return lambda name: get_job(name).owner
        # Jobs that dependencies connect are a DAG, which is named after its first job.
        labels: dict[str, str] = {}
        for component in graph.iter_components(graph.rank):
            if own_names := [name for name in component if not get_job(name).workflow]:
                labels |= dict.fromkeys(own_names, f"{min(own_names, key=graph.rank.__getitem__)}…")
        return lambda name: labels.get(name, "")

    def _build_group(self, label: str, names: list[str]) -> Group:
        grouping = self._grouping
        default_label = "pysched" if grouping == "source" else f"no {grouping}"
        group = Group(f"\0{grouping}:{label}", label or default_label, names)
        self.groups[group.key] = group
        if grouping == "source" and (source := self._config.sources.get(label)):
            group.source = source.name
            group.rows = self._nest_workflows(names, group, source.prefix)
        else:
            group.rows = self._arrange_jobs(names, group, "")
        return group

    def _nest_workflows(self, names: list[str], parent: Group | None, prefix: str) -> list[Row]:
        """Return rows for `names`, in which each task is beneath the row of its workflow."""
        members: dict[str, list[str]] = {}
        for name in names:
            role = self._config.get_job(name).workflow
            top_name = role.name if role and role.name in self._config.jobs else name
            members.setdefault(top_name, []).append(name)
        rows = self._arrange_jobs(list(members), parent, prefix)
        for index, row in enumerate(rows):
            if task_names := [name for name in members[row.job] if name != row.job]:
                group = Group(row.job, row.label, [row.job, *task_names], parent, row.job)
                group.rows = self._arrange_jobs(task_names, group, f"{row.job}/")
                self.groups[group.key] = group
                rows[index] = row._replace(group=group)
        return rows

    def _arrange_jobs(self, names: Sequence[str], parent: Group | None, prefix: str) -> list[Row]:
        depth = 0 if parent is None else 2 if parent.parent else 1
        if parent:
            self.parents |= dict.fromkeys(names, parent)
        if self._order == "dependency":
            return build_tree_rows(self._config, names, depth, prefix)
        return [Row(name, (), depth, prefix) for name in names]
