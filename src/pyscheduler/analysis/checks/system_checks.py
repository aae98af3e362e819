"""Checks for the problems that belong to no single job, such as a runner that is down."""

from collections.abc import Callable, Iterable, Iterator

from pyscheduler.analysis.causes import SystemCause
from pyscheduler.analysis.checks.alert_checks import check_alert_channels
from pyscheduler.analysis.checks.source_checks import check_sources
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.store.disk_usage import estimate_daily_growth, read_free_bytes

type SystemCheck = Callable[[StoreForecaster], Iterable[SystemCause]]


def check_runner(forecaster: StoreForecaster) -> Iterator[SystemCause]:
    """Yield a cause if the last heartbeat is stale. A stopped daemon has the same timeout."""
    heartbeat, job_names = forecaster.snapshot.get_latest_heartbeat(), forecaster.config.runner_jobs
    if not job_names or heartbeat is None or forecaster.now < heartbeat.stale_at:
        return
    runner = "the daemon" if heartbeat.kind == "daemon" else "pysched tick"
    verb = "was stopped at" if heartbeat.stopped else "has been down since"
    message = f"{runner} on {heartbeat.host} {verb} ", heartbeat.at, "; nothing is starting jobs"
    yield SystemCause("runner", "silent", message, heartbeat.stale_at, job_names)


def check_disk_space(forecaster: StoreForecaster) -> Iterator[SystemCause]:
    """Yield a cause if the store's file system will be full within a day."""
    snapshot = forecaster.snapshot
    if not snapshot.store_exists or (free_bytes := read_free_bytes(snapshot.path)) is None:
        return
    if free_bytes > estimate_daily_growth(snapshot.path, forecaster.now, as_upper_bound=True):
        return
    daily_bytes = estimate_daily_growth(snapshot.path, forecaster.now)
    if free_bytes <= daily_bytes:
        text = (
            f"the store's disk has under a day left: {_format_size(free_bytes)} free, "
            f"and the store grows {_format_size(daily_bytes)} a day"
        )
        yield SystemCause("disk", "disk_space", (text,))


def _format_size(byte_count: float) -> str:
    mebibytes = byte_count / 2**20
    return f"{mebibytes / 1024:,.1f} GiB" if mebibytes >= 1024 else f"{mebibytes:,.1f} MiB"


# Each check runs on every poll, so it must not iterate over all jobs or runs.
SYSTEM_CHECKS: tuple[SystemCheck, ...] = (
    check_runner,
    check_sources,
    check_disk_space,
    check_alert_channels,
)


def find_system_causes(forecaster: StoreForecaster) -> list[SystemCause]:
    return [cause for check in SYSTEM_CHECKS for cause in check(forecaster)]
