"""Resolution of the schedules that count from a job's latest run."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from msgspec import structs

from pyscheduler.schedule.clocks.relative import Anchor, RelativeClock, has_relative_clock
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.estimates import compute_median_duration, estimate_running_duration
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.schedule import Schedule

# The relative schedules of each config, before anchoring, by job name.
_RELATIVE_SCHEDULES: WeakKeyDictionary[Config, dict[str, Schedule]] = WeakKeyDictionary()


def anchor_relative_schedules(config: Config, snapshot: Snapshot) -> Config:
    """Return `config` with each relative schedule counting from its latest run in `snapshot`."""
    if (schedules := _RELATIVE_SCHEDULES.get(config)) is None:
        schedules = _RELATIVE_SCHEDULES[config] = {
            name: schedule
            for name, job in config.jobs.items()
            if job.external and (schedule := job.clock_schedule)
            if has_relative_clock(schedule.clocks)
        }
    if not schedules:
        return config
    jobs = dict(config.jobs)
    for name, schedule in schedules.items():
        anchor = _find_anchor(snapshot, name)
        # With a second clock, the reported start may be that one's.
        if jobs[name].origin and len(schedule.clocks) == 1:
            anchor = anchor._replace(next_start=snapshot.get_synced_job_state(name).next_start)
        anchored_schedule = _anchor_schedule(schedule, anchor)
        jobs[name] = structs.replace(jobs[name], schedule=anchored_schedule)
    anchored_config = replace(config, jobs=jobs)
    vars(anchored_config)["graph"] = config.graph  # slow to build, and independent of the anchors
    _RELATIVE_SCHEDULES[anchored_config] = schedules
    return anchored_config


def _anchor_schedule(schedule: Schedule, anchor: Anchor) -> Schedule:
    return Schedule(
        *(
            clock.with_anchor(anchor) if isinstance(clock, RelativeClock) else clock
            for clock in schedule.clocks
        ),
        timezone=schedule.zone,
        filters=schedule.filter_set.all_of,
        or_filters=schedule.filter_set.any_of,
        not_filters=schedule.filter_set.none_of,
        adjustments=schedule.adjustments,
        calendar=schedule.calendar,
    )


def _find_anchor(snapshot: Snapshot, job_name: str) -> Anchor:
    if not (run := snapshot.find_latest_run(job_name)):
        return Anchor(now=snapshot.now)
    durations, finish = snapshot.get_recent_durations(job_name), run.finished
    if finish is None:
        finish = run.started + estimate_running_duration(durations, snapshot.now - run.started)
    return Anchor(run.started, finish, compute_median_duration(durations) or 0)
