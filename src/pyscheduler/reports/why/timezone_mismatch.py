"""Detection of an external scheduler that evaluates a job's schedule in another time zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

from pyscheduler.schedule.forecast.run_matcher import CLOCK_SKEW_TOLERANCE_SECONDS
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.timeutils.durations import MINUTE
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.transitions import get_utc_offset

_MIN_MATCHING_RUNS, _MAX_SAMPLED_RUNS = 2, 5
_START_TOLERANCE_SECONDS = 2 * MINUTE

# One or two zones for each common UTC offset. If several match, the first is reported.
_CANDIDATE_ZONES = (
    "UTC",
    *(f"Europe/{city}" for city in ("Berlin", "London", "Helsinki", "Moscow")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Los_Angeles", "Denver", "Sao_Paulo")),
    *(f"Asia/{city}" for city in ("Kolkata", "Shanghai", "Tokyo", "Dubai", "Karachi", "Dhaka")),
    *(f"Asia/{city}" for city in ("Bangkok", "Tehran", "Kathmandu")),
    *(f"Australia/{city}" for city in ("Sydney", "Brisbane", "Adelaide", "Darwin")),
    *(f"America/{city}" for city in ("Halifax", "St_Johns", "Phoenix", "Anchorage")),
    *("Pacific/Auckland", "Pacific/Honolulu", "Africa/Lagos", "Africa/Johannesburg"),
)


def describe_timezone_mismatch(
    snapshot: Snapshot, job: Job, config_zone: ZoneInfo, until: float
) -> str | None:
    """Return a hint if no recent run is on time in `job.zone`, but most are in another zone."""
    schedule = job.clock_schedule
    if not schedule or not job.external or job.depends_on:
        return None
    starts = _get_recent_starts(snapshot, job.name, until)

    def count_on_time_starts(zone: ZoneInfo) -> int:
        shifted_starts = (
            start + get_utc_offset(zone, int(start)) - get_utc_offset(job.zone, int(start))
            for start in starts
        )
        firings = (
            (start, schedule.last_until(start + CLOCK_SKEW_TOLERANCE_SECONDS))
            for start in shifted_starts
        )
        return sum(
            firing is not None and start - firing <= job.jitter + _START_TOLERANCE_SECONDS
            for start, firing in firings
        )

    # Require a majority, so that a manual rerun neither hides a mismatch nor creates one.
    min_matches = max(_MIN_MATCHING_RUNS, len(starts) // 2 + 1)
    if len(starts) < min_matches or count_on_time_starts(job.zone):
        return None
    best_zone = max([config_zone, *map(ZoneInfo, _CANDIDATE_ZONES)], key=count_on_time_starts)
    if (match_count := count_on_time_starts(best_zone)) < min_matches:
        return None
    offset = f"{datetime.fromtimestamp(starts[0], best_zone):%:z}"
    zone_text = "UTC" if best_zone.key == "UTC" else f"a zone at UTC{offset}, such as {best_zone}"
    subject = (
        f"Its last {match_count}"
        if match_count == len(starts)
        else f"{match_count} of its last {len(starts)}"
    )
    return (
        f"The time zone looks wrong. {subject} runs miss the schedule in {job.zone}, and match "
        f"it in {zone_text}. Set the job's timezone to that of the machine that starts it."
    )


def _get_recent_starts(snapshot: Snapshot, job_name: str, until: float) -> list[float]:
    starts: list[float] = []
    before = until + TIME_EPSILON_SECONDS
    for _ in range(_MAX_SAMPLED_RUNS):
        if not (run := snapshot.find_latest_run(job_name, before)):
            break
        before = run.started
        starts += [] if run.is_runner_recorded else [before]
    return starts
