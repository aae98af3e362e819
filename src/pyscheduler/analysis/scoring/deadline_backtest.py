"""Accuracy of the deadline verdicts on recorded runs. docs/foresight.md has the method."""

from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import DEADLINE_SEVERITY_ORDER, DeadlineState

MAX_ENTRIES_PER_JOB = 200
_CHECK_COUNT = 20  # for each entry; the first is just before its chain starts


class VerdictScore(Struct, frozen=True):
    """The entries that got one verdict, or a worse one, before their deadline."""

    warned: int
    precision: float | None  # the share of the warned entries that missed
    recall: float | None  # the share of the missed entries that were warned
    median_warning_time: float | None  # seconds from the first verdict to the missed deadline


class DeadlineBacktest(Struct, frozen=True):
    entries: int
    missed: int
    at_risk: VerdictScore
    will_miss: VerdictScore
    at_risk_before_start: VerdictScore
    will_miss_before_start: VerdictScore


class Outcome(Struct, frozen=True):
    """Whether an entry missed its deadline, and the verdicts that it got."""

    is_missed: bool
    verdicts: list[tuple[float, DeadlineState]]  # with the seconds left until the deadline


def iter_outcomes(forecaster: StoreForecaster, job_name: str, since: float) -> Iterator[Outcome]:
    """Replay the latest entries of `job_name` from `since` whose deadline is decided."""
    first_start = forecaster.snapshot.get_first_start(job_name)
    if first_start is None or not forecaster.config.get_job(job_name).deadline:
        return
    entries = iter_entries(forecaster, job_name, forecaster.now, forward=False)
    for entry in islice(entries, MAX_ENTRIES_PER_JOB):
        # Before the first run there is no history to estimate from.
        if entry.start < since or entry.start <= first_start:
            return
        status = forecaster.analyzer.get_deadline_status(entry)
        if status and status.miss_probability is None:
            verdicts = list(_iter_verdicts(forecaster, entry, status.deadline, status.finish))
            yield Outcome(status.state == "breached", verdicts)


def _iter_verdicts(
    forecaster: StoreForecaster, entry: Entry, deadline: float, finish: float
) -> Iterator[tuple[float, DeadlineState]]:
    start = forecaster.analyzer.get_chain_start(entry) - 1
    step = (min(finish, deadline) - start) / _CHECK_COUNT
    for index in range(_CHECK_COUNT):
        now = start + index * step
        replay = StoreForecaster(forecaster.config, forecaster.snapshot.rewind_to(now))
        past_entry = replay.find_entry(replace(entry.ref, run=None))
        status = replay.analyzer.get_deadline_status(past_entry) if past_entry else None
        yield deadline - now, status.state if status else "on_track"


def score_outcomes(all_outcomes: Iterable[Outcome]) -> DeadlineBacktest:
    outcomes = list(all_outcomes)
    return DeadlineBacktest(
        len(outcomes),
        sum(outcome.is_missed for outcome in outcomes),
        _score_verdict(outcomes, "at_risk", _CHECK_COUNT),
        _score_verdict(outcomes, "will_miss", _CHECK_COUNT),
        _score_verdict(outcomes, "at_risk", 1),
        _score_verdict(outcomes, "will_miss", 1),
    )


def _score_verdict(
    outcomes: list[Outcome], verdict: DeadlineState, check_count: int
) -> VerdictScore:
    states = DEADLINE_SEVERITY_ORDER[DEADLINE_SEVERITY_ORDER.index(verdict) :]
    warned_count, warning_times = 0, []
    for outcome in outcomes:
        if times := [time for time, state in outcome.verdicts[:check_count] if state in states]:
            warned_count += 1
            warning_times += times[:1] if outcome.is_missed else []
    missed_count = sum(outcome.is_missed for outcome in outcomes)
    return VerdictScore(
        warned_count,
        round(len(warning_times) / warned_count, 4) if warned_count else None,
        round(len(warning_times) / missed_count, 4) if missed_count else None,
        round(median(warning_times), 3) if warning_times else None,
    )
