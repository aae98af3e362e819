"""Recorded runs with their derived run date, firing, attempt and `via`, streamed or paginated."""

from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime
from itertools import batched, islice
from math import inf

from msgspec import Struct

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.dependency_chain import find_via_entry
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_matcher import is_same_entry
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import RunState
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS

type RunCursor = tuple[float, int]  # a run's start time and id, the sort key of the history

# A forecaster caches every entry that it computes, so it is replaced to bound memory use.
_MAX_RUNS_PER_FORECASTER = 5000


class RunReport(Struct, frozen=True, gc=False):
    """One recorded run."""

    job: str
    run_date: date
    state: RunState
    attempt: int
    scheduled_for: datetime | None
    started_at: datetime
    finished_at: datetime | None
    exit_code: int | None
    via: str | None


class ResolvedRun(Struct, frozen=True, gc=False):
    run: Run
    ref: EntryRef
    attempt: int
    via: str | None

    def build_report(self) -> RunReport:
        run, firing = self.run, self.ref.firing
        finished = None if run.has_unknown_end else run.finished
        return RunReport(
            run.job,
            self.ref.run_date,
            run.state,
            self.attempt,
            None if firing is None else datetime.fromtimestamp(firing, UTC),
            datetime.fromtimestamp(run.started, UTC),
            None if finished is None else datetime.fromtimestamp(finished, UTC),
            run.exit_code,
            self.via,
        )


def iter_run_history(
    forecaster: StoreForecaster,
    jobs: Collection[str] | None = None,
    start: float = -inf,
    end: float = inf,
) -> Iterator[ResolvedRun]:
    """Yield the runs that started in `[start, end)`, oldest first, in constant memory."""
    config, snapshot = forecaster.config, forecaster.snapshot
    # Counting attempts during iteration avoids a store query for each run.
    last_attempts: dict[str, tuple[EntryRef, int]] = {}
    all_runs = snapshot.iter_runs(jobs, start, end)
    for runs in batched(all_runs, _MAX_RUNS_PER_FORECASTER, strict=False):
        batch_forecaster = Forecaster(config, snapshot)
        for run in runs:
            job, ref = config.get_job(run.job), batch_forecaster.matcher.match_run(run)
            if run.job in last_attempts:
                previous_ref, attempt = last_attempts[run.job]
                can_repeat = ref.firing is not None or job.is_follower
                attempt = attempt + 1 if can_repeat and is_same_entry(previous_ref, ref) else 1
            else:
                attempt = batch_forecaster.matcher.get_attempt_number(ref)
            last_attempts[run.job] = ref, attempt
            entry = batch_forecaster.find_entry(ref) if job.depends_on else None
            via = find_via_entry(batch_forecaster, entry) if entry else None
            yield ResolvedRun(run, ref, run.attempt or attempt, via.job if via else None)


def read_run_page(
    forecaster: StoreForecaster,
    jobs: Collection[str] | None,
    start: float,
    end: float,
    page_size: int,
    after: RunCursor | None = None,
) -> tuple[list[ResolvedRun], RunCursor | None]:
    """Return up to `page_size` runs in `[start, end)` that follow the cursor `after`.

    The second result is the cursor for the next page, or None on the last page. The cost of a page
    is independent of its position in the history.
    """
    after = after or (-inf, 0)
    start = max(start, after[0])
    next_page_start = forecaster.snapshot.get_nth_start(jobs, start, page_size + 1)
    end = min(end, next_page_start + TIME_EPSILON_SECONDS)
    history = iter_run_history(forecaster, jobs, start, end)
    runs = list(islice((run for run in history if _get_cursor(run) > after), page_size + 1))
    return runs[:page_size], _get_cursor(runs[page_size - 1]) if len(runs) > page_size else None


def _get_cursor(resolved_run: ResolvedRun) -> RunCursor:
    return resolved_run.run.started, resolved_run.run.id
