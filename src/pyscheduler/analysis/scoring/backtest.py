"""Accuracy of the duration estimates on recorded runs. docs/foresight.md has the method."""

from bisect import insort
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from math import inf

from msgspec import Struct

from pyscheduler.analysis.scoring.deadline_backtest import (
    DeadlineBacktest,
    Outcome,
    iter_outcomes,
    score_outcomes,
)
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.job_durations import (
    fit_job_durations,
    get_calendar_time,
    has_params,
)
from pyscheduler.schedule.model.duration_history import Sample, iter_samples, select_history
from pyscheduler.schedule.model.duration_model import DurationModel
from pyscheduler.schedule.model.estimates import (
    MIN_SAMPLES_FOR_RANGE,
    estimate_duration_range,
    estimate_running_duration,
)
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS

# Fractions of a run's duration at which the live estimate is sampled.
_PROGRESS_FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
_ROUNDING_TOLERANCE_SECONDS = 1e-4  # a duration is the difference of two large floats


class Score(Struct, frozen=True):
    """Rates are from 0 to 1, and errors are means in seconds. They are null if `runs` is 0."""

    runs: int
    range_coverage: float | None
    false_alarms: float | None
    static_error: float | None
    live_error: float | None


class JobScore(Score, frozen=True):
    job: str
    typical: float | None


class Backtest(Score, frozen=True):
    jobs: list[JobScore]
    deadlines: DeadlineBacktest


class _ScoreTotals(Struct):
    run_count: int = 0
    in_range_count: int = 0
    false_alarm_count: int = 0
    static_error: float = 0
    live_error: float = 0

    def add_run(self, model: DurationModel, calendar_time: float, duration: float) -> None:
        estimate = model.get_estimate(calendar_time)
        low, high = estimate_duration_range(estimate.samples)
        live_errors = [
            abs(estimate_running_duration(estimate.samples, fraction * duration) - duration)
            for fraction in _PROGRESS_FRACTIONS
        ]
        self.run_count += 1
        self.in_range_count += (
            low - _ROUNDING_TOLERANCE_SECONDS <= duration <= high + _ROUNDING_TOLERANCE_SECONDS
        )
        self.false_alarm_count += model.is_overrun(calendar_time, duration)
        self.static_error += abs((estimate.median or 0) - duration)
        self.live_error += sum(live_errors) / len(live_errors)


def run_backtest(
    forecaster: StoreForecaster, job_names: Iterable[str], since: float = -inf
) -> Backtest:
    """Score the estimates and deadline verdicts for the runs of `job_names` from `since`."""
    job_totals, job_scores, outcomes = [], [], list[Outcome]()
    for job_name in job_names:
        totals, median_duration = _ScoreTotals(), None
        for model, calendar_time, duration in _iter_models(forecaster, job_name, since):
            totals.add_run(model, calendar_time, duration)
            median_duration = model.default_estimate.median
        if totals.run_count:
            job_totals.append(totals)
            job_scores.append(JobScore(*_compute_means([totals]), job_name, median_duration))
        outcomes += iter_outcomes(forecaster, job_name, since)
    return Backtest(*_compute_means(job_totals), job_scores, score_outcomes(outcomes))


def _iter_models(
    forecaster: StoreForecaster, job_name: str, since: float
) -> Iterator[tuple[DurationModel, float, float]]:
    """Yield `(model, calendar_time, duration)` for each success, with the model at its start."""
    config, snapshot, job = (
        forecaster.config,
        forecaster.snapshot,
        forecaster.config.get_job(job_name),
    )
    is_parameterized = has_params(config, snapshot, job)
    for (start, duration), run, earlier_samples in iter_runs_with_samples(
        snapshot.iter_runs([job_name])
    ):
        if start < since or len(earlier_samples) < MIN_SAMPLES_FOR_RANGE:
            continue
        ref = forecaster.matcher.match_run(run)
        if is_parameterized:
            replay = snapshot.rewind_to(start - TIME_EPSILON_SECONDS)
            durations = fit_job_durations(config, replay, forecaster.matcher, job)
            model = durations.get_model(ref.params)
        else:
            model = DurationModel(select_history(earlier_samples), job.zone)
        yield model, get_calendar_time(job, ref.firing, start), duration


def iter_runs_with_samples(runs: Iterable[Run]) -> Iterator[tuple[Sample, Run, list[Sample]]]:
    """Yield each success of `runs`, with the successes that had finished when it started.

    The list is in ascending order, and is reused.
    """
    unfinished: list[tuple[float, Sample]] = []
    finished: list[Sample] = []
    for run in runs:
        for sample in iter_samples([run]):
            while unfinished and unfinished[0][0] <= run.started:
                insort(finished, heappop(unfinished)[1])
            yield sample, run, finished
            heappush(unfinished, (sum(sample), sample))


def _compute_means(
    job_totals: list[_ScoreTotals],
) -> tuple[int, float | None, float | None, float | None, float | None]:
    if not (run_count := sum(totals.run_count for totals in job_totals)):
        return 0, None, None, None, None
    return (
        run_count,
        round(sum(totals.in_range_count for totals in job_totals) / run_count, 4),
        round(sum(totals.false_alarm_count for totals in job_totals) / run_count, 4),
        round(sum(totals.static_error for totals in job_totals) / run_count, 3),
        round(sum(totals.live_error for totals in job_totals) / run_count, 3),
    )
