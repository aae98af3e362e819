"""Detection of upstream jobs that have no recorded duration."""

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.upstream_fold import UpstreamFold, get_upstream_entries
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import UNFINISHED_STATES


class MissingHistoryFinder:
    """Find an upstream job with no run history that an entry's start depends on.

    Such a job is assumed to have zero duration, so the start is only a lower bound.
    """

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._fold_missing_history = UpstreamFold(
            self._get_unfinished_upstreams, _find_first_without_history
        )

    def find_upstream_without_history(self, entry: Entry) -> str | None:
        return self._fold_missing_history(entry) if entry.requirements else None

    def format_uncertainty_prefix(self, entry: Entry) -> str:
        """Return the prefix that marks the start of `entry` as a lower bound or an estimate."""
        if self.find_upstream_without_history(entry):
            return "not before "
        return "~" if entry.via or entry.queue_wait else ""

    def _get_unfinished_upstreams(self, entry: Entry) -> list[Entry]:
        """Return the unfinished upstreams of `entry`, `via` first so that it is reported."""
        upstreams = [
            upstream
            for upstream in get_upstream_entries(self._forecaster, entry)
            if upstream.state in UNFINISHED_STATES
        ]
        return sorted(upstreams, key=lambda upstream: upstream.job != entry.via)


def _find_first_without_history(_: Entry, upstreams: list[tuple[Entry, str | None]]) -> str | None:
    job_names = (
        upstream.job if upstream.median_duration is None else ancestor_job
        for upstream, ancestor_job in upstreams
    )
    return next(filter(None, job_names), None)
