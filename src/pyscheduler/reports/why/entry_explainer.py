"""Explanations of when an entry started or will start, or why it did not."""

from collections.abc import Iterator
from math import inf
from typing import Literal

from msgspec import Struct

from pyscheduler.analysis.causes import Cause
from pyscheduler.analysis.missing_history import MissingHistoryFinder
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.labels import (
    END_STATE_VERBS,
    FAILURE_VERBS,
    format_note_suffix,
    format_queue_wait,
    format_usual_duration,
)
from pyscheduler.formatting.times import TimeFormatter, format_rounded_duration
from pyscheduler.reports.validation import find_frequent_upstream, format_once_daily_warning
from pyscheduler.schedule.forecast.dependency_chain import (
    find_upstreams,
    find_via_entry,
    iter_via_chain,
)
from pyscheduler.schedule.forecast.external_firings import find_covering_run
from pyscheduler.schedule.forecast.run_matcher import CLOCK_SKEW_TOLERANCE_SECONDS, is_same_entry
from pyscheduler.schedule.model.entries import Entry, QueueWait, RunRequest
from pyscheduler.schedule.model.events import Event, Hold
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import FAILURE_STATES, PENDING_STATES
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.text import format_name_list

type ReasonKind = Literal[
    "schedule",
    "upstream",
    "filter",
    "calendar",
    "adjustment",
    "clock_change",
    "tick",
    "hold",
    "overlap",
    "retry",
    "operator",
    "starter",
    "skipped",
    "config",
    "deadline",
    "zone",
]

_MAX_EXPLAINED_UPSTREAMS = 6
_CONDITION_PHRASES = {"success": "to succeed", "failure": "to fail", "done": "to end"}


class Reason(Struct, frozen=True):
    kind: ReasonKind
    text: str


class EntryExplainer:
    def __init__(self, forecaster: StoreForecaster) -> None:
        self._forecaster, self._snapshot = forecaster, forecaster.snapshot
        self._analyzer = forecaster.analyzer
        self._time_formatter = TimeFormatter(forecaster.config.zone, forecaster.now)
        self._format_time = self._time_formatter.format_time

    def format_outcome(self, entry: Entry) -> str:
        """Return the text after the job name, such as `started at 02:15 and is running`."""
        if entry.run:
            return self._format_run_outcome(entry, entry.run)
        scheduled_text = self._format_time(entry.start if entry.firing is None else entry.firing)
        prefix = MissingHistoryFinder(self._forecaster).format_uncertainty_prefix(entry)
        start = prefix + self._format_time(entry.start)
        start = start if start.startswith("not") else f"at {start}"
        run_label = (
            f"for {entry.run_date}" if entry.firing is None else f"scheduled at {scheduled_text}"
        )
        is_past = (entry.firing or entry.start) <= self._forecaster.now
        return {
            "expected": f"{'may start' if entry.conditional else 'starts'} {start}",
            "due": f"is ready: it could have started at {self._format_time(entry.start)}",
            "late": f"is late: it should have started at {self._format_time(entry.start)}",
            "queued": f"is queued: it could have started at {self._format_time(entry.ready_at)}",
            "paused": f"is on hold, with its run {run_label} waiting",
            "held": f"{'did' if is_past else 'will'} not run at {scheduled_text}",
            "missed": f"missed its {self._format_time(entry.start)} start",
            "blocked": f"is blocked: its run {run_label} cannot start",
            "assumed": f"has no record of its run {run_label}",
            "dropped": f"is not needed {run_label.removeprefix('scheduled ')}",
        }.get(entry.state, f"skipped its run {run_label}")

    def iter_reasons(self, entry: Entry) -> Iterator[Reason]:
        job, run = self._forecaster.config.get_job(entry.job), entry.run
        if entry.firing is not None and job.clock_schedule:
            tense = "was" if entry.firing <= self._forecaster.now else "is"
            firing_text, schedule = (
                self._format_time(entry.firing),
                self.describe_schedule(job.name),
            )
            yield Reason("schedule", f"It {tense} scheduled at {firing_text}: {schedule}.")
            if (tick := job.get_start_time(entry.firing)) != entry.firing:
                yield Reason("tick", f"The nearest tick to that is at {self._format_time(tick)}.")
        elif entry.firing is not None and job.name in self._forecaster.config.graph.per_run_edges:
            roots = format_name_list(sorted(self._forecaster.config.graph.get_roots(job.name)))
            text = f"It follows the {self._format_time(entry.firing)} run of {roots} (per: run)."
            yield Reason("schedule", text)
        if job.trigger == "any" and len(job.depends_on) > 1:
            edges = self._forecaster.config.graph.get_releasing_edges(job.name)
            names = format_name_list([edge.job for edge in edges])
            yield Reason("upstream", f"The first of {names} releases it (trigger: any).")
        yield from self._iter_upstream_reasons(entry)
        if frequent_edge := find_frequent_upstream(self._forecaster, job, entry.run_date):
            yield Reason("schedule", f"It {format_once_daily_warning(frequent_edge)}.")
        yield from self._iter_run_reasons(entry, run) if run else self._iter_forecast_reasons(entry)
        if sentence := self._analyzer.format_deadline_reason(entry, self._time_formatter.zone):
            yield Reason("deadline", f"{sentence}.")

    def describe_schedule(self, job_name: str) -> str:
        job = self._forecaster.config.get_job(job_name)
        assert job.clock_schedule
        zone = "" if job.zone == self._time_formatter.zone else f" ({job.zone})"
        return job.clock_schedule.describe() + zone

    def explain_hold(self, hold: Hold, subject: str = "It") -> Reason:
        now = self._forecaster.now
        verb = "will be" if now < hold.start else "is" if now < hold.end else "was"
        end = f"to {self._format_time(hold.end)}" if hold.end < inf else "until released"
        span = f"from {self._format_time(hold.start)} {end}"
        actor_text, note_text = _format_actor(hold.event), _format_sentence_end(hold.event)
        return Reason("hold", f"{subject} {verb} held{actor_text} {span}{note_text}")

    def _format_run_outcome(self, entry: Entry, run: Run) -> str:
        start_text = self._format_time(run.started)
        if run.is_manual_mark:
            outcome_text = "a success" if run.state == "success" else "failed"
            return f"was marked as {outcome_text} at {start_text}"
        if run.state == "skipped":
            return f"was skipped at {start_text}"
        if run.state == "running":
            median_text = f", {usual}" if (usual := format_usual_duration(entry)) else ""
            elapsed_text = self._time_formatter.format_time_since(run.started)
            return f"started at {start_text} and is running ({elapsed_text}{median_text})"
        if run.state == "unknown":
            start, end = self._format_time(run.started), self._format_time(entry.finish)
            if run.has_unknown_end:
                return f"started at {start}; its end and outcome were not logged"
            return f"ran from {start} to {end}; its outcome was not logged"
        verb = FAILURE_VERBS.get(run.state, "succeeded")
        duration_text = format_rounded_duration(entry.finish - entry.start)
        exit_code_text = f", exit {run.exit_code}" if run.exit_code else ""
        return f"started at {start_text} and {verb} after {duration_text}{exit_code_text}"

    def _iter_upstream_reasons(self, entry: Entry) -> Iterator[Reason]:
        via = find_via_entry(self._forecaster, entry)
        upstreams = find_upstreams(self._forecaster, entry)
        # The `via` upstream comes first, then those that have not succeeded.
        upstreams.sort(key=lambda pair: (pair[1] != via, not pair[1] or pair[1].state == "success"))
        for edge, upstream in upstreams[:_MAX_EXPLAINED_UPSTREAMS]:
            yield Reason(
                "upstream", self._describe_upstream(entry, edge, upstream, upstream == via)
            )
        if remaining_jobs := [edge.job for edge, _ in upstreams[_MAX_EXPLAINED_UPSTREAMS:]]:
            yield Reason("upstream", f"It also needs {format_name_list(remaining_jobs)}.")
        direct_upstreams = {edge.job for edge, upstream in upstreams if upstream}
        for cause in self._analyzer.find_blockers(entry):
            if cause.job not in direct_upstreams or cause.hold:
                yield self._explain_root_cause(cause)
        if entry.state == "skipped" and not entry.run:
            for ancestor in iter_via_chain(self._forecaster, entry):
                if ancestor.state == "held" and (hold := self._find_hold(ancestor)):
                    yield self.explain_hold(hold, ancestor.job)
        if via and not entry.waiting_on and entry.state in PENDING_STATES:
            for active_entry in self._analyzer.find_active_upstreams(entry):
                own_cause = self._analyzer.find_own_cause(active_entry)
                if own_cause and active_entry.job != entry.job:
                    yield self._explain_root_cause(own_cause)

    def _explain_root_cause(self, cause: Cause) -> Reason:
        statement = cause.format_statement(self._time_formatter)
        return Reason("upstream", f"The root cause: {statement}.")

    def _describe_upstream(
        self, entry: Entry, edge: Dependency, upstream: Entry | None, is_via: bool
    ) -> str:
        if upstream is None:
            return f"It needs {edge.job}, which does not start automatically."
        run_label = f"{edge.job}'s run for {upstream.run_date}" if edge.run_date else edge.job
        run, end = upstream.run, self._format_time(upstream.finish)
        if run and run.finished is not None and run.state != "skipped":
            outcome_text = f"{END_STATE_VERBS[run.state]} at {end}"
        else:
            outcome_text = self.format_outcome(upstream)
            is_unfinished = upstream.state in (*PENDING_STATES, "running")
            if is_unfinished and upstream.median_duration is not None and not entry.run:
                outcome_text += f", and should end at ~{end}"
        if entry.run:
            verb = "waited for" if is_via else "also needed"
            return f"It {verb} {run_label}, which {outcome_text}."
        return f"It needs {run_label} {_CONDITION_PHRASES[edge.on]}; {edge.job} {outcome_text}."

    def _iter_run_reasons(self, entry: Entry, run: Run) -> Iterator[Reason]:
        job = self._forecaster.config.get_job(run.job)
        previous_run = self._snapshot.find_latest_run(run.job, run.started)
        if run.state == "skipped":
            yield Reason("skipped", f"Recorded reason: {run.reason or 'none'}.")
            if hold := self._find_hold(entry):
                yield self.explain_hold(hold)
            return
        is_repeat = (
            previous_run is not None
            and (entry.firing is not None or job.is_follower)
            and is_same_entry(self._forecaster.matcher.match_run(previous_run), entry.ref)
        )
        request = self._snapshot.find_request_for_run(run)
        if run.is_manual_mark:
            yield self._explain_operator_action(run.job, "mark", "marked", run.started)
        elif request and not (previous_run and previous_run.request == run.request and is_repeat):
            yield self._explain_request(run.job, request)
        elif previous_run and is_repeat:
            outcome_text = END_STATE_VERBS.get(previous_run.state, "ran")
            finish_text = self._format_time(previous_run.finished or previous_run.started)
            attempt = self._forecaster.matcher.get_attempt_number(entry.ref)
            yield Reason(
                "retry",
                f"It is attempt {attempt}. The previous attempt {outcome_text} at {finish_text}.",
            )
        elif entry.firing is None and not job.is_follower:
            text = "It has no schedule, so something else started it."
            if job.clock_schedule:
                text = f"It matches no firing: {self.describe_schedule(run.job)}."
            yield Reason("starter", text)
        else:
            yield from self._iter_delay_reasons(entry, run, previous_run)
        if run.state == "killed" and self._find_last_event(
            run.job, "kill", run.started, entry.finish
        ):
            yield self._explain_operator_action(run.job, "kill", "killed", entry.finish)
        elif run.state in FAILURE_STATES and run.reason:
            yield Reason("starter", f"Failure reason: {run.reason}.")

    def _iter_delay_reasons(
        self, entry: Entry, run: Run, previous_run: Run | None
    ) -> Iterator[Reason]:
        """Yield the reasons for the delay between the time that `run` was ready and its start."""
        job, via = self._forecaster.config.get_job(run.job), find_via_entry(self._forecaster, entry)
        ready_at = max(
            -inf if entry.firing is None else job.get_start_time(entry.firing),
            via.finish if via else -inf,
        )
        if via and via.finish > run.started + CLOCK_SKEW_TOLERANCE_SECONDS:
            yield Reason("starter", f"It started before {via.job} had ended.")
        wait_seconds = run.started - ready_at
        if ready_at == -inf or wait_seconds <= CLOCK_SKEW_TOLERANCE_SECONDS:
            return
        if holds := self._snapshot.get_holds(run.job, ready_at, run.started):
            yield self.explain_hold(holds[-1])
        elif not job.external and (outages := self._snapshot.get_outages(ready_at, run.started)):
            outage_start, outage_end = map(self._format_time, outages[-1])
            yield Reason("starter", f"No runner was active from {outage_start} to {outage_end}.")
        elif not job.external and previous_run and (previous_run.finished or -inf) > ready_at:
            finish_text = self._format_time(previous_run.finished or ready_at)
            yield Reason(
                "overlap", f"It was queued until its previous run ended, at {finish_text}."
            )
        elif wait_seconds <= job.jitter:
            wait_text, jitter_text = map(format_rounded_duration, (wait_seconds, job.jitter))
            text = f"It started {wait_text} later, within its jitter of {jitter_text}."
            yield Reason("starter", text)
        elif wait_seconds > job.jitter + job.grace:
            text = f"It started {format_rounded_duration(wait_seconds)} after it could have."
            if not job.external:
                text += " It was queued by max_parallel, or the runner was delayed."
            yield Reason("starter", text)

    def _iter_forecast_reasons(self, entry: Entry) -> Iterator[Reason]:
        job = self._forecaster.config.get_job(entry.job)
        hold = self._find_hold(entry)
        if request := entry.request:
            yield self._explain_request(entry.job, request)
        elif failed_run := entry.retry_of:
            verb = FAILURE_VERBS[failed_run.state]
            finish_text = self._format_time(failed_run.finished or failed_run.started)
            yield Reason("retry", f"It is a retry of the run that {verb} at {finish_text}.")
        if hold and not (request and request.is_forced):
            yield self.explain_hold(hold)
        elif entry.queue_wait:
            yield Reason("overlap", self._describe_queue_wait(entry, entry.queue_wait))
        elif entry.state == "queued":
            if running := self._snapshot.get_runs_in_progress(job.name, self._forecaster.now):
                start_text = self._format_time(running[0].started)
                yield Reason("overlap", f"Its run that started at {start_text} is still running.")
            else:
                yield Reason("overlap", "The max_parallel limit has been reached.")
        elif entry.state == "skipped" and (
            run := entry.firing and find_covering_run(self._snapshot, job, entry.firing)
        ):
            start_text = self._format_time(run.started)
            yield Reason("overlap", f"Its run that started at {start_text} covers this firing.")
        elif entry.state == "assumed" and not entry.conditional:
            yield self._explain_unmonitored_entry(job)
        elif entry.state in ("late", "missed"):
            yield self._explain_missing_start(entry)

    def _describe_queue_wait(self, entry: Entry, wait: QueueWait) -> str:
        config = self._forecaster.config
        job = config.get_job(entry.job)
        is_overlap = wait.behind.job == job.name and job.overlap != "allow"
        setting = (
            f"overlap: {job.overlap}" if is_overlap else f"max_parallel: {config.max_parallel}"
        )
        text = f"It is {format_queue_wait(entry)} ({setting})"
        if wait.start is not None:
            return f"{text}, which should end at ~{self._format_time(wait.start)}."
        if is_overlap and job.overlap == "skip":
            return f"It will be skipped, as its previous run should still be running ({setting})."
        return f"{text}, and a newer firing should replace it before it can start."

    def _explain_unmonitored_entry(self, job: Job) -> Reason:
        """Explain an entry that precedes the start of monitoring for `job`."""
        if job.external:
            since_text = "yet: see pysched exec"
            if first_start := self._snapshot.get_first_start(job.name):
                since_text = f"before {self._format_time(first_start)}"
            return Reason("starter", f"None of its runs was recorded {since_text}.")
        since_text = "yet"
        if first_seen := self._snapshot.get_first_seen(job.name):
            since_text = f"with its current definition before {self._format_time(first_seen)}"
        return Reason("starter", f"No daemon or tick had seen the job {since_text}.")

    def _explain_missing_start(self, entry: Entry) -> Reason:
        job = self._forecaster.config.get_job(entry.job)
        heartbeat = self._snapshot.get_latest_heartbeat()
        if running := self._snapshot.get_runs_in_progress(job.name, entry.start):
            start_text = self._format_time(running[0].started)
            return Reason(
                "overlap", f"Its run that started at {start_text} was still running then."
            )
        if job.external:
            text = "It is external: its scheduler did not start it, or did not use pysched exec."
        elif heartbeat and not heartbeat.is_alive(self._forecaster.now):
            seen_text = self._format_time(heartbeat.at)
            text = f"Nothing is starting jobs: the {heartbeat.kind} was last seen at {seen_text}."
        else:
            text = "No daemon or tick started it."
        return Reason("starter", text)

    def _find_hold(self, entry: Entry) -> Hold | None:
        """Return the hold that `entry` is waiting on, or the one active at its scheduled start."""
        if entry.state == "paused" and (
            hold := self._snapshot.find_hold_at(entry.job, self._forecaster.now)
        ):
            return hold
        start = self._get_scheduled_start(entry)
        if entry.state == "paused" and (holds := self._snapshot.get_holds(entry.job, start)):
            return holds[0]
        return self._snapshot.find_hold_at(entry.job, start)

    def _get_scheduled_start(self, entry: Entry) -> float:
        job = self._forecaster.config.get_job(entry.job)
        has_own_firing = entry.firing is not None and not job.is_follower
        return job.get_start_time(entry.firing or 0) if has_own_firing else entry.start

    def _explain_request(self, job_name: str, request: RunRequest) -> Reason:
        """Explain `request`. An unforced request results from a rerun or mark of an upstream."""
        if request.is_forced:
            return self._explain_operator_action(job_name, "run", "requested", request.at)
        time_text = self._format_time(request.at)
        text = f"An upstream was rerun or marked at {time_text}, which triggered it."
        return Reason("operator", text)

    def _explain_operator_action(self, job_name: str, kind: str, verb: str, until: float) -> Reason:
        if (event := self._find_last_event(job_name, kind, -inf, until)) is None:
            return Reason("operator", f"It was {verb} manually.")
        actor_text = _format_actor(event) or " manually"
        time_text, note_text = self._format_time(event.at), _format_sentence_end(event)
        return Reason("operator", f"It was {verb}{actor_text} at {time_text}{note_text}")

    def _find_last_event(self, job_name: str, kind: str, start: float, end: float) -> Event | None:
        events = self._snapshot.get_events(job_name, start, end + TIME_EPSILON_SECONDS)
        return next((event for event in reversed(events) if event.kind == kind), None)


def _format_actor(event: Event) -> str:
    return f" by {event.who}" if event.who else ""


def _format_sentence_end(event: Event) -> str:
    return format_note_suffix(event) or "."
