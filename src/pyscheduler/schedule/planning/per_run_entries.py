"""The entries of a `per: run` follower that new upstream runs can release."""

from collections.abc import Iterable, Iterator
from datetime import date

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run


def iter_per_run_refs(
    forecaster: Forecaster, job: Job, runs: Iterable[Run], since: float
) -> Iterator[EntryRef]:
    """Yield the entries of `job` that depend on the upstream `runs`.

    Firings before `since`, when the job was registered, count only if one of `runs` has them.
    """
    inherited = forecaster.matcher.per_run.firings
    per_run_jobs = {edge.job for edge in forecaster.config.graph.per_run_edges[job.name]}
    run_dates: set[date] = set()
    for run in runs:
        ref = forecaster.matcher.match_run(run)
        if run.job in per_run_jobs:
            firings = inherited.get_firings(job.name, ref.run_date)
            indexes = firings.get_indexes_at(inherited.get_inherited_firing(ref))
            yield from (firings.refs[index] for index in indexes)
        # At a fan-in, one run may also release the entries that another upstream has caused.
        for edge in job.depends_on if len(job.depends_on) > 1 else ():
            if edge.job == run.job and (
                day := forecaster.run_dates.find_dependent_date(job.name, edge, ref.run_date)
            ):
                run_dates.add(day)
    for day in sorted(run_dates):
        recorded_firings = forecaster.snapshot.get_recorded_firings(job.name, day, day)
        for ref in inherited.get_firings(job.name, day).refs:
            is_due = ref.firing is not None and since <= ref.firing <= forecaster.now
            if is_due and (ref.params or ref.firing not in recorded_firings):
                yield ref
