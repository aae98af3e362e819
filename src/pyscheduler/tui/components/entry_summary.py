"""Summary text for an entry."""

from collections.abc import Iterable
from itertools import islice

from pyscheduler.analysis.missing_history import MissingHistoryFinder
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.labels import (
    END_STATE_VERBS,
    format_miss_probability,
    format_queue_wait,
    format_usual_duration,
)
from pyscheduler.formatting.times import TimeFormatter, format_elapsed, format_elapsed_short
from pyscheduler.schedule.forecast.dependency_chain import iter_via_chain
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.params import Params, format_params
from pyscheduler.schedule.timeutils.durations import DAY, format_duration
from pyscheduler.text import format_name_list, sanitize_text
from pyscheduler.tui.rendering.glyphs import get_state_indicator
from pyscheduler.tui.rendering.lines import Line, Span, join_parts

MAX_CHAIN_LENGTH = 40


MAX_LISTED_NAMES = 12
_RUN_STATE_LABELS = END_STATE_VERBS | {"unknown": "outcome not logged"}


def format_start_time(entry: Entry, time_formatter: TimeFormatter) -> str:
    """Format the start of `entry`, prefixed with `~` if it depends on an upstream's estimate."""
    prefix = "~" if (entry.via_ref or entry.queue_wait) and not entry.run else ""
    return prefix + time_formatter.format_time(entry.start)


def render_countdown(entry: Entry, time_formatter: TimeFormatter) -> Span:
    if entry.state == "expected":
        return f"in {format_elapsed_short(max(entry.start - time_formatter.now, 0))}", "muted"
    text = "no record" if entry.state == "assumed" else entry.state
    return text, get_state_indicator(entry.state)[1]


def render_annotations(forecaster: StoreForecaster, entry: Entry) -> Line:
    """Render the upstreams that `entry` waits on, its condition and its params, for list rows."""
    parts: list[Line] = []
    if entry.waiting_on:
        parts.append([(f"waiting on {format_names(entry.waiting_on)}", "blocked")])
    if entry.queue_wait:
        parts.append([(sanitize_text(format_queue_wait(entry)), "muted")])
    if entry.conditional:
        parts.append([(_format_condition(forecaster.config.get_job(entry.job)), "muted")])
    if entry.params:
        parts.append([(format_entry_params(entry.params), "muted")])
    return join_parts(parts)


def get_via_chain(forecaster: StoreForecaster, entry: Entry | None) -> list[Entry]:
    return list(islice(iter_via_chain(forecaster, entry), MAX_CHAIN_LENGTH + 1)) if entry else []


def render_headline(
    forecaster: StoreForecaster, name: str, entry: Entry | None, time_formatter: TimeFormatter
) -> Line:
    title: Line = [(sanitize_text(name), "title")]
    if entry is None:
        return join_parts([title, [("no runs, and none expected", "muted")]])
    parts = [
        title,
        [(time_formatter.format_day(entry.run_date)[4:], "text")],
        _render_outcome(forecaster, entry, time_formatter),
    ]
    if entry.queue_wait and entry.state != "queued":
        parts.append([(sanitize_text(format_queue_wait(entry)), "text")])
    if entry.conditional:
        parts.append([(_format_condition(forecaster.config.get_job(name)), "text")])
    if entry.run and (attempt := forecaster.matcher.get_attempt_number(entry.ref)) > 1:
        parts.append([(f"attempt {attempt}", "text")])
    if entry.retry_of:
        parts.append([("a retry", "warning")])
    if entry.run and entry.run.retry_at is not None:
        parts.append([(f"retry at {time_formatter.format_time(entry.run.retry_at)}", "warning")])
    if entry.median_duration is not None:
        parts.append([(format_usual_duration(entry, format_duration), "muted")])
    if deadline := forecaster.analyzer.get_deadline_status(entry):
        role = "muted" if deadline.state == "on_track" else get_state_indicator(deadline.state)[1]
        text = f"deadline {time_formatter.format_time(deadline.deadline)}"
        if deadline.miss_probability and deadline.state != "on_track" and not deadline.is_stuck:
            text += f" ({format_miss_probability(deadline.miss_probability)})"
        parts.append([(text, role)])
    return join_parts(parts)


def _render_outcome(
    forecaster: StoreForecaster, entry: Entry, time_formatter: TimeFormatter
) -> Line:
    start_text = format_start_time(entry, time_formatter)
    state = entry.state
    role = get_state_indicator(entry.state)[1]
    if (
        time_formatter.to_local_datetime(entry.start).date() == entry.run_date
        and abs(entry.start - time_formatter.now) > 5 * DAY
    ):
        # The headline has the date.
        start_text = start_text.replace(f"{time_formatter.format_day(entry.run_date)[4:]} ", "")
    if state == "running":
        if forecaster.analyzer.is_overrunning(entry):
            progress = f"overrunning: {format_elapsed(time_formatter.now - entry.start)} so far"
            return [(progress, "warning"), (f", since {start_text}", "text")]
        return [(format_progress(entry, time_formatter), role), (f", since {start_text}", "text")]
    if entry.run and entry.run.is_manual_mark:
        return [(f"marked {state}", role), (f" manually at {start_text}", "text")]
    if entry.run and entry.run.has_unknown_end:
        return [(f"started {start_text}", "text"), (", end and outcome not logged", role)]
    if run := entry.run:
        duration_text = format_duration(entry.finish - entry.start)
        text = f", ran {start_text} for {duration_text}" if state != "skipped" else f" {start_text}"
        if reason := run.reason or (run.exit_code and f"exit {run.exit_code}"):
            text = f" ({sanitize_text(reason)}){text}"
        return [(_RUN_STATE_LABELS.get(state, state), role), (text, "text")]
    if state == "expected":
        missing_history = MissingHistoryFinder(forecaster).find_upstream_without_history(entry)
        start = (
            f"not before {time_formatter.format_time(entry.start)}"
            if missing_history
            else f"expected {start_text}"
        )
        wait_text = (
            time_formatter.format_relative_time(entry.start)
            if entry.start > time_formatter.now
            else "imminent"
        )
        return [(f"{start}, {wait_text}", "text")]
    if state == "queued" and (wait := entry.queue_wait):
        since_text = f" since {time_formatter.format_time(entry.ready_at)}"
        end_text = ", will be skipped" if wait.start is None else f", expected {start_text}"
        return [(sanitize_text(format_queue_wait(entry)), role), (since_text + end_text, "text")]
    if state in ("blocked", "held", "paused"):
        state_labels = {"held": "skipped by a hold", "paused": "waits for its hold to end"}
        return [(state_labels.get(state, state), role), (f", scheduled {start_text}", "text")]
    state_labels = {"due": "not started yet", "assumed": "no run recorded"}
    return [
        (state_labels.get(state, state), role),
        (f", scheduled {start_text}, {time_formatter.format_relative_time(entry.start)}", "text"),
    ]


def format_progress(entry: Entry, time_formatter: TimeFormatter) -> str:
    elapsed = time_formatter.now - entry.start
    if entry.median_duration is None:
        return f"running {format_elapsed(elapsed)}"
    remaining = entry.finish - time_formatter.now
    return f"running {format_elapsed(elapsed)}, about {format_elapsed(remaining)} left"


def _format_condition(job: Job) -> str:
    failure_upstreams = [edge.job for edge in job.depends_on if edge.on == "failure"]
    return f"only if {format_names(failure_upstreams) or 'an upstream'} fails"


def format_entry_params(params: Params) -> str:
    return sanitize_text(format_params(params))


def format_names(names: Iterable[str]) -> str:
    return sanitize_text(format_name_list(list(names), MAX_LISTED_NAMES))
