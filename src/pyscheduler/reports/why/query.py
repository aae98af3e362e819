"""`pysched why`: select the entries that a query refers to, and explain each."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from msgspec import Struct

from pyscheduler.analysis.job_status import compute_job_status
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.reports.run_logs import find_run_at
from pyscheduler.reports.why.critical_path import UpstreamReport, build_upstream_reports
from pyscheduler.reports.why.entry_explainer import EntryExplainer, Reason
from pyscheduler.reports.why.timezone_mismatch import describe_timezone_mismatch
from pyscheduler.schedule.forecast.dependency_chain import find_via_entry
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from pyscheduler.schedule.forecast.run_dates import ONE_DAY, get_firings_on_date
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.states import State
from pyscheduler.schedule.suppressed_firings import SuppressedFiring, find_suppressed_firings
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date
from pyscheduler.text import format_name_list

_MAX_EXPLAINED_ROOTS = 3


class Answer(Struct, frozen=True):
    """The explanation of one run, one forecast entry, or a time at which the job has neither."""

    summary: str
    reasons: list[Reason]
    state: State | None = None
    run_date: date | None = None
    start: datetime | None = None
    via: str | None = None
    upstreams: list[UpstreamReport] = []


class WhyReport(Struct, frozen=True):
    job: str
    answers: list[Answer]


def explain_job(forecaster: StoreForecaster, job_name: str, at: float | None = None) -> WhyReport:
    """Explain the runs of `job_name` at the instant `at`.

    If `at` is None, explain the running or overdue entries (or else the last run), then the next
    entry.
    """
    query = WhyQuery(forecaster, job_name)
    answers = list(query.iter_current_answers() if at is None else query.iter_answers_at(at))
    job, until = forecaster.config.get_job(job_name), forecaster.now if at is None else at + 3 * DAY
    if hint := describe_timezone_mismatch(forecaster.snapshot, job, forecaster.config.zone, until):
        answers[0].reasons.append(Reason("zone", hint))
    return WhyReport(job_name, answers)


class WhyQuery:
    def __init__(self, forecaster: StoreForecaster, job_name: str) -> None:
        self._forecaster, self._job_name = forecaster, job_name
        self._job = forecaster.config.get_job(job_name)
        self._explainer = EntryExplainer(forecaster)
        self._format_time = TimeFormatter(forecaster.config.zone, forecaster.now).format_time

    def iter_current_answers(self) -> Iterator[Answer]:
        forecaster, status = self._forecaster, compute_job_status(self._forecaster, self._job_name)
        previous_entry, _ = find_adjacent_entries(forecaster, self._job_name)
        entries = [*status.running]
        if status.overdue_entry:
            entries.append(status.overdue_entry)
        elif (
            previous_entry
            and not previous_entry.run
            and (not status.last_run or status.last_run.started < previous_entry.start)
        ):
            entries.append(previous_entry)
        if status.last_run and not entries:
            entries.append(forecaster.build_run_entry(status.last_run))
        yield from map(self._build_answer, entries)
        if status.next_entry and status.next_entry not in entries:
            yield self._build_answer(status.next_entry)
        else:
            reasons = list(self._iter_config_reasons()) or list(self._iter_hold_reasons())
            reasons = reasons or [Reason("schedule", self._describe_exhausted_schedule())]
            yield Answer(f"{self._job_name} has no upcoming run", reasons)

    def iter_answers_at(self, at: float) -> Iterator[Answer]:
        """Yield the answers for `at`, which may be truncated to the minute or to the day."""
        forecaster, job = self._forecaster, self._job
        until = at + (MINUTE if at % MINUTE == 0 else 1)
        run = find_run_at(forecaster.snapshot, job.name, at)
        day = to_local_date(at, job.zone)
        scheduled_entries = self._get_entries_on(day)
        suppressed_firings = self._find_suppressed_firings_on(day)
        exact_entries = [
            entry for entry in scheduled_entries if at <= _get_scheduled_time(entry) < until
        ]
        if run and run.started >= at and all(entry.run != run for entry in exact_entries):
            exact_entries.insert(0, forecaster.build_run_entry(run))
        exact_suppressed = [firing for firing in suppressed_firings if at <= firing.instant < until]
        if exact_entries:
            moved_reasons = [
                self._explain_suppressed_firing(firing)
                for firing in suppressed_firings
                if firing.kind != "tick" and at <= (firing.actual_instant or 0) < until
            ]
            yield from (self._build_answer(entry, *moved_reasons) for entry in exact_entries)
        elif exact_suppressed:
            # A nonexistent local time is parsed as a later one, so report the firing's wall time.
            is_whole_day = not scheduled_entries and at == get_midnight(day, job.zone)
            needs_date = is_whole_day or exact_suppressed[0].kind == "skipped time"
            time_text = "" if is_whole_day else f"at {_format_wall_time(exact_suppressed[0])} "
            when_text = (
                f"{time_text}{_format_on_date(day)}"
                if needs_date
                else f"at {self._format_time(at)}"
            )
            yield self._build_unscheduled_answer(
                when_text, at, *map(self._explain_suppressed_firing, exact_suppressed)
            )
        elif at <= forecaster.now and (
            running := forecaster.snapshot.get_runs_in_progress(job.name, at)
        ):
            yield from (self._build_answer(forecaster.build_run_entry(run)) for run in running)
        else:
            yield from self._iter_nearest_answers(at, scheduled_entries, suppressed_firings)

    def _iter_nearest_answers(
        self, at: float, scheduled_entries: list[Entry], suppressed_firings: list[SuppressedFiring]
    ) -> Iterator[Answer]:
        forecaster, job = self._forecaster, self._job
        day = to_local_date(at, job.zone)
        start, end = get_midnight(day, job.zone), get_midnight(day + ONE_DAY, job.zone)
        runs = (
            forecaster.snapshot.find_latest_run(job.name, at),
            forecaster.snapshot.find_earliest_run(job.name, at),
        )
        scheduled_entries = scheduled_entries + [
            forecaster.build_run_entry(run) for run in runs if run and start <= run.started < end
        ]
        entry = min(
            scheduled_entries, key=lambda entry: abs(_get_scheduled_time(entry) - at), default=None
        )
        suppressed = min(
            suppressed_firings, key=lambda firing: abs(firing.instant - at), default=None
        )
        if entry is None:
            reasons = self._explain_date_without_entry(day, suppressed)
            yield self._build_unscheduled_answer(_format_on_date(day), at, *reasons)
        elif suppressed and abs(suppressed.instant - at) < abs(_get_scheduled_time(entry) - at):
            reason = self._explain_suppressed_firing(suppressed)
            yield self._build_unscheduled_answer(f"at {self._format_time(at)}", at, reason)
        else:
            if at != start and not job.is_follower:
                reasons = list(self._iter_config_reasons()) or [self._explain_schedule()]
                yield self._build_unscheduled_answer(f"at {self._format_time(at)}", at, *reasons)
            yield self._build_answer(entry)

    def _get_entries_on(self, day: date) -> list[Entry]:
        forecaster, job_name = self._forecaster, self._job_name
        is_triggered = job_name in forecaster.config.graph.triggering_edges
        refs = [EntryRef(job_name, day)] if is_triggered else []
        if job_name in forecaster.config.graph.per_run_edges:
            refs = forecaster.matcher.per_run.firings.get_firings(job_name, day).refs
        elif schedule := forecaster.run_dates.get_active_schedule(self._job):
            firings = get_firings_on_date(schedule, day)
            refs = [
                EntryRef(job_name, day, *pair)
                for pair in zip(firings.times, firings.params, strict=True)
            ]
        return list(filter(None, map(forecaster.find_entry, refs)))

    def _find_suppressed_firings_on(self, day: date) -> list[SuppressedFiring]:
        if not (schedule := self._forecaster.run_dates.get_active_schedule(self._job)):
            return []
        zone = schedule.zone
        return find_suppressed_firings(
            schedule, get_midnight(day, zone) - 1, get_midnight(day + ONE_DAY, zone) - 1
        )

    def _build_answer(self, entry: Entry, *extra_reasons: Reason) -> Answer:
        via = find_via_entry(self._forecaster, entry)
        return Answer(
            f"{self._job_name} {self._explainer.format_outcome(entry)}",
            [*self._explainer.iter_reasons(entry), *extra_reasons],
            entry.state,
            entry.run_date,
            datetime.fromtimestamp(entry.start, UTC),
            via.job if via else None,
            build_upstream_reports(self._forecaster, entry),
        )

    def _build_unscheduled_answer(self, when_text: str, at: float, *reasons: Reason) -> Answer:
        tense = "was" if at <= self._forecaster.now else "is"
        return Answer(f"{self._job_name} {tense} not scheduled {when_text}", list(reasons))

    def _explain_suppressed_firing(self, firing: SuppressedFiring) -> Reason:
        wall_time = _format_wall_time(firing)
        if self._job.zone != self._forecaster.config.zone:
            wall_time += f" ({self._job.zone})"
        actual = "" if firing.actual_instant is None else self._format_time(firing.actual_instant)
        match firing.kind:
            case "filter":
                return Reason("filter", f"A filter excludes {wall_time}: it runs {firing.rule}.")
            case "calendar":
                return Reason(
                    "calendar", f"The calendar excludes that day: it runs only {firing.rule}."
                )
            case "adjustment":
                text = f"Its {wall_time} firing moves to {actual}: {firing.rule}."
                return Reason("adjustment", text)
            case "tick":
                text = f"Its {wall_time} firing shares the {actual} tick with a later one"
                return Reason("tick", f"{text}, which runs.")
            case "skipped time":
                effect = f"it fires at {actual} instead" if actual else "it does not fire"
                text = f"The clocks go forward past {wall_time}, so {effect}."
                return Reason("clock_change", text)
        text = f"The clocks go back, so {wall_time} occurs twice."
        return Reason("clock_change", f"{text} It fires only at the first, {actual}.")

    def _explain_date_without_entry(
        self, day: date, suppressed: SuppressedFiring | None
    ) -> list[Reason]:
        """Explain why the job has no entry on `day`. `suppressed` is a firing of that day."""
        if suppressed:
            return [self._explain_suppressed_firing(suppressed)]
        if reasons := list(self._iter_config_reasons()):
            return reasons
        if self._job.clock_schedule:
            return [self._explain_schedule()]
        roots = sorted(self._forecaster.config.graph.get_roots(self._job_name))
        verb = "has" if len(roots) == 1 else "have"
        text = f"It follows {format_name_list(roots)}, which {verb} no run that day."
        reasons = [Reason("upstream", text)]
        for root in roots[:_MAX_EXPLAINED_ROOTS]:
            root_query = WhyQuery(self._forecaster, root)
            firings = root_query._find_suppressed_firings_on(day)
            last_suppressed = firings[-1] if firings else None
            for reason in root_query._explain_date_without_entry(day, last_suppressed):
                reasons.append(Reason(reason.kind, f"{root}: {reason.text}"))
        return reasons

    def _explain_schedule(self) -> Reason:
        return Reason(
            "schedule", f"Its schedule: {self._explainer.describe_schedule(self._job_name)}."
        )

    def _iter_hold_reasons(self) -> Iterator[Reason]:
        forecaster = self._forecaster
        for job_name in forecaster.config.graph.get_upstream_closure([self._job_name]):
            if hold := forecaster.snapshot.find_hold_at(job_name, forecaster.now):
                yield self._explainer.explain_hold(
                    hold, "It" if job_name == self._job_name else job_name
                )

    def _describe_exhausted_schedule(self) -> str:
        if self._job.clock_schedule:
            return f"{self._explain_schedule().text} It has no future firing."
        roots = sorted(self._forecaster.config.graph.get_roots(self._job_name))
        return f"It runs only after {format_name_list(roots)}, and no such run is forecast."

    def _iter_config_reasons(self) -> Iterator[Reason]:
        job, config = self._job, self._forecaster.config
        if job.name not in config.jobs:
            yield Reason("config", "It is not in the config, so only its runs are known.")
        elif not job.enabled:
            yield Reason("config", "It is disabled.")
        elif job.name in config.graph.cyclic_jobs:
            cycle = next(cycle for cycle in config.graph.cycles if job.name in cycle)
            yield Reason(
                "config", f"It is on a cycle of dependencies: {format_name_list(sorted(cycle), 6)}."
            )
        elif job.is_manual:
            yield Reason("config", "It has no schedule, so it runs only when someone starts it.")


def _format_on_date(day: date) -> str:
    return f"on {day:%a} {day.day} {day:%b %Y}"


def _format_wall_time(suppressed_firing: SuppressedFiring) -> str:
    return f"{datetime.fromtimestamp(suppressed_firing.wall_time, UTC):%H:%M}"


def _get_scheduled_time(entry: Entry) -> float:
    return entry.start if entry.firing is None else entry.firing
