"""Choice of a viewport that fits what matters: at the opening, and for a problem."""

from collections.abc import Sequence
from itertools import islice

from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.forecast.dependency_chain import iter_downstream_entries, iter_via_chain
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, WEEK
from pyscheduler.tui.timeline.viewport import ZOOM_LEVELS, Viewport

_MAX_SAMPLED_JOBS = 50
_MAX_PIPELINE_ENTRIES = 50
_MIN_PIPELINE_CELLS = 5  # in fewer, the order of its runs cannot be seen
_FITTED_MARGIN = 0.15  # of the width, on each side of a pipeline


def get_default_span(cell_count: int) -> int:
    return 12 * HOUR if cell_count >= 80 else 6 * HOUR


def compute_opening_viewport(
    monitor: JobMonitor, job_names: Sequence[str], cell_count: int
) -> Viewport:
    """Return a viewport on the current time, unless `job_names` would then show next to nothing."""
    statuses = [monitor.get_status(name) for name in job_names[:_MAX_SAMPLED_JOBS]]
    now, default = monitor.now, Viewport(get_default_span(cell_count))
    if len(job_names) <= _MAX_SAMPLED_JOBS and (entry := _find_main_pipeline(monitor, job_names)):
        extent = compute_pipeline_extent(monitor.forecaster, entry)
        if extent and _is_too_narrow(extent, default, cell_count):
            return _build_fitted_viewport(extent)
    if any(status.next_entry or status.running for status in statuses):
        times_by_job = [times for status in statuses if (times := _list_times(status, now))]
        for viewport in (default, Viewport(DAY), Viewport(3 * DAY), Viewport(WEEK)):
            grid = viewport.build_grid(now, cell_count, monitor.config.zone)
            shown_count = sum(
                any(grid.start <= time < grid.end for time in times) for times in times_by_job
            )
            if 2 * shown_count >= len(times_by_job):
                return viewport
        return default
    finish_times = [status.last_run.finished for status in statuses if status.last_run]
    latest = max(filter(None, finish_times), default=None)
    if latest is None or latest > now - 0.3 * default.span:
        return default
    return Viewport(3 * DAY) if latest > now - DAY else Viewport(WEEK, latest, 0.9)


def fit_problem(
    forecaster: StoreForecaster, entry: Entry, viewport: Viewport, cell_count: int
) -> Viewport:
    """Return `viewport` if its zoom suits the pipeline of `entry`, and otherwise one that does."""
    extent = compute_pipeline_extent(forecaster, entry)
    if extent is None:  # a single run is read beside the job's other runs
        return viewport if viewport.span >= HOUR else Viewport(get_default_span(cell_count))
    is_too_wide = viewport.span < extent[1] - extent[0] <= DAY
    if is_too_wide or _is_too_narrow(extent, viewport, cell_count):
        return _build_fitted_viewport(extent)
    return viewport


def compute_pipeline_extent(
    forecaster: StoreForecaster, entry: Entry
) -> tuple[float, float] | None:
    """Return the start and end of the runs connected to `entry`; None if it has no other run."""
    chain = [entry, *islice(iter_via_chain(forecaster, entry), _MAX_PIPELINE_ENTRIES)]
    downstream = islice(iter_downstream_entries(forecaster, chain[-1]), _MAX_PIPELINE_ENTRIES)
    followers = [follower for _, follower in downstream if follower.run or not follower.conditional]
    if len(chain) == 1 and not followers:
        return None
    # A blocked entry is placed at the current time, however long ago its upstream failed.
    blocked = [member for member in followers if member.state == "blocked"]
    members = chain + [member for member in followers if member.state != "blocked"]
    start, end = min(member.start for member in members), max(member.finish for member in members)
    end += max((member.median_duration or 0 for member in blocked), default=0)
    return (start, end) if end > start else None


def _find_main_pipeline(monitor: JobMonitor, job_names: Sequence[str]) -> Entry | None:
    """Return the latest run of the connected jobs that make up most of `job_names`, if any do."""
    graph = monitor.config.graph
    components = graph.iter_components(name for name in job_names if name in graph.rank)
    members = max(map(set(job_names).intersection, components), key=len, default=set[str]())
    if 2 * len(members) < len(job_names):
        return None
    runs = filter(None, (monitor.get_status(name).last_run for name in members))
    run = max(runs, key=lambda run: (run.started, run.id), default=None)
    return monitor.forecaster.build_run_entry(run) if run else None


def _list_times(status: JobStatus, now: float) -> list[float]:
    times = [entry.start for entry in (status.next_entry, status.overdue_entry) if entry]
    if run := status.last_run:
        times.append(now if status.running else run.finished or run.started)
    return times


def _is_too_narrow(extent: tuple[float, float], viewport: Viewport, cell_count: int) -> bool:
    return (extent[1] - extent[0]) * cell_count < _MIN_PIPELINE_CELLS * viewport.span


def _build_fitted_viewport(extent: tuple[float, float]) -> Viewport:
    min_span = (extent[1] - extent[0]) / (1 - 2 * _FITTED_MARGIN)
    span = next((span for span in ZOOM_LEVELS.values() if span >= min_span), WEEK)
    return Viewport(span, extent[0], _FITTED_MARGIN)
