"""The deadlines of other jobs that holds break."""

from collections.abc import Collection, Iterator
from itertools import chain, islice

from pyscheduler.analysis.causes import DeadlineRisk
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.iteration import iter_entries

_MAX_ENTRIES_PER_JOB = 50


def find_broken_deadlines(
    forecaster: StoreForecaster, held_jobs: Collection[str]
) -> list[DeadlineRisk]:
    """Return each downstream job's first deadline that a hold of `held_jobs` threatens."""
    config, now, get_holds = forecaster.config, forecaster.now, forecaster.snapshot.get_holds
    hold_starts = {max(hold.start, now) for name in held_jobs for hold in get_holds(name, now)}
    risks: list[DeadlineRisk] = []
    for name in config.graph.get_downstream_closure(held_jobs):
        if config.get_job(name).deadline:
            candidates = (
                risk
                for start in sorted(hold_starts)
                for risk in _iter_risks(forecaster, name, start)
                if risk.cause.hold and risk.cause.job in held_jobs
            )
            risks += islice(candidates, 1)
    return sorted(risks, key=lambda risk: risk.deadline_status.deadline)


def _iter_risks(forecaster: StoreForecaster, job_name: str, start: float) -> Iterator[DeadlineRisk]:
    # A follower's entry counts as due from the start of its run date.
    current = islice(iter_entries(forecaster, job_name, start - 1, forward=False), 1)
    later = iter_entries(forecaster, job_name, start - 1, forward=True)
    for entry in islice(chain(current, later), _MAX_ENTRIES_PER_JOB):
        if forecaster.snapshot.find_hold_at(job_name, entry.start):
            continue  # holding the job itself waives its deadline
        risk = forecaster.analyzer.find_deadline_risk(entry)
        if risk and risk.deadline_status.state != "on_track":
            yield risk
