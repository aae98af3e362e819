"""The addition of start ranges, deadlines and slack to forecast entries."""

from msgspec.structs import replace

from pyscheduler.schedule.forecast.estimates.deadlines import DeadlineEvaluator
from pyscheduler.schedule.forecast.estimates.slack import SlackCalculator
from pyscheduler.schedule.forecast.estimates.time_ranges import TimeRangeEstimator
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import Entry, EntryEstimate


def add_estimates(forecaster: Forecaster, entries: list[Entry]) -> list[Entry]:
    """Return `entries` with `estimate` set.

    An entry with no dependencies, jitter or deadline, of its own or downstream, is unchanged.
    """
    range_estimator = TimeRangeEstimator(forecaster)
    deadline_evaluator = DeadlineEvaluator(forecaster, range_estimator)
    slack_calculator = SlackCalculator(forecaster, deadline_evaluator)
    job_names = slack_calculator.constrained_jobs.union(
        job.name for job in forecaster.config.jobs.values() if job.depends_on or job.jitter
    )
    if not job_names:
        return entries

    def add_estimate(entry: Entry) -> Entry:
        time_range = range_estimator.estimate_range(entry)
        status = deadline_evaluator.evaluate_entry(entry)
        estimate = EntryEstimate(
            time_range.earliest_start,
            time_range.latest_start,
            status.deadline if status else None,
            status.state if status else None,
            status.miss_probability if status else None,
            slack_calculator.compute_slack(entry),
        )
        return replace(entry, estimate=estimate)

    return [add_estimate(entry) if entry.job in job_names else entry for entry in entries]
