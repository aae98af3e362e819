"""The rows on display: sorted, filtered, grouped and folded."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.model.config import Config
from pyscheduler.text import sanitize_text
from pyscheduler.tui.timeline.groups import Grouping, RowTree
from pyscheduler.tui.timeline.rows import Group, Row, RowOrder, matches_filter, sort_job_names

_MAX_UNFOLDED_JOBS = 100  # with more jobs, a group is folded until one of its jobs has a problem


class RowList:
    """The displayed rows. Their order is stable until the sort order or the filter changes."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.index_by_key: dict[str, int] = {}
        self.max_name_width = 0
        self.tree = self._unfiltered_tree = RowTree(Config(), [], "none", "name")
        self._names: list[str] | None = None
        self._arrangement: tuple[Grouping, RowOrder] | None = None
        self._query = ""
        self._matching_jobs: set[str] = set()
        self._filter_key: object = None
        self._status_version = -1
        self._was_complete = False
        # Whether a group is folded, by key. A filter has folds of its own.
        self._folds = self._unfiltered_folds = dict[str, bool]()

    @property
    def job_names(self) -> Sequence[str]:
        """The jobs that the filter selects, including those in folded groups."""
        return self.tree.job_names

    def update_rows(
        self,
        monitor: JobMonitor,
        arrangement: tuple[Grouping, RowOrder],
        query: str,
        revealed: frozenset[str],
    ) -> None:
        statuses, order, previous_tree = monitor.status_cache.by_job, arrangement[1], self.tree
        has_new_names = monitor.job_names is not self._names
        is_rearranged = has_new_names or arrangement != self._arrangement
        depends_on_statuses = order in ("problems", "next start") and not self._was_complete
        if needs_sort := is_rearranged or depends_on_statuses:
            names = monitor.job_names
            names = names if order == "dependency" else sort_job_names(order, names, statuses)
            self._unfiltered_tree = RowTree(monitor.config, names, *arrangement)
        if is_rearranged:
            rows = self._unfiltered_tree.iter_rows(lambda _: False)
            self.max_name_width = max(map(_compute_name_width, rows), default=0)
        if query != self._query or has_new_names:
            self._matching_jobs, self._status_version = set(), -1
        if query != self._query:
            self._folds = {} if query.strip() else self._unfiltered_folds
        if terms := query.casefold().split():
            self._add_matching_jobs(monitor, terms)
        # For one query the set of matches only grows, so its size identifies it.
        filter_key = (query, len(self._matching_jobs), revealed) if terms else None
        if needs_sort or filter_key != self._filter_key:
            self.tree, self._filter_key = self._unfiltered_tree, filter_key
            visible_jobs = self._matching_jobs | revealed
            if terms and len(visible_jobs) < len(self.job_names):
                names = [name for name in self.job_names if name in visible_jobs]
                self.tree = RowTree(monitor.config, names, *arrangement)
        needs_rows = self.tree is not previous_tree or query != self._query
        self._names, self._arrangement, self._query = monitor.job_names, arrangement, query
        self._was_complete = len(statuses) >= len(monitor.job_names)
        if self.tree.groups:
            for group in self.tree.update_state_counts(monitor.status_cache):
                needs_rows |= group.key not in self._folds and self.is_folded(group)
                self._folds.setdefault(group.key, False)
        if needs_rows:
            self._list_rows()

    def is_folded(self, group: Group) -> bool:
        is_large = len(self.job_names) > _MAX_UNFOLDED_JOBS and not self._query.strip()
        return self._folds.get(group.key, is_large)

    def set_folded(self, groups: Iterable[Group], is_folded: bool) -> None:
        if folds := {group.key: is_folded for group in groups}:
            self._folds.update(folds)
            self._list_rows()

    def has_job(self, job_name: str) -> bool:
        """Return whether `job_name` has a row, which may be in a folded group."""
        return job_name in self.index_by_key or job_name in self.tree.parents

    def find_best_match(self) -> str | None:
        """Return the job named exactly like the query, else a name that contains it, else any."""
        query = self._query.casefold().strip()
        rows = [row for row in self.rows if row.job in self._matching_jobs]

        def get_sort_key(row: Row) -> tuple[bool, bool]:
            name = row.job.casefold()
            return query not in (name, row.label.casefold()), query not in name

        return min(rows, key=get_sort_key).job if rows else None

    def _add_matching_jobs(self, monitor: JobMonitor, terms: list[str]) -> None:
        """Add the jobs that have started to match `terms`. Those that stop matching remain."""
        status_cache, version = monitor.status_cache, self._status_version
        names = monitor.job_names if version < 0 else status_cache.get_jobs_changed_since(version)
        self._matching_jobs.update(
            name
            for name in names
            if matches_filter(terms, monitor.config.get_job(name), status_cache.by_job.get(name))
        )
        self._status_version = status_cache.condition_version

    def _list_rows(self) -> None:
        tree = self.tree
        self.rows = list(tree.iter_rows(self.is_folded)) if tree.groups else tree.rows
        self.index_by_key = {row.key: index for index, row in enumerate(self.rows)}


def _compute_name_width(row: Row) -> int:
    width = 2 * (row.depth + len(row.branches)) + cell_len(sanitize_text(row.label))
    return width + (len(f"▸  {len(row.group.job_names):,}") if row.group else 0)
