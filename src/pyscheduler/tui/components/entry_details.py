"""Labelled details of an entry and its job."""

from collections.abc import Sequence
from math import inf

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.labels import (
    describe_unlisted_job,
    format_dependency,
    format_event,
    format_trigger_prefix,
)
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.forecast.dependency_chain import find_upstreams
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.timeutils.durations import DAY, format_duration
from pyscheduler.text import sanitize_text
from pyscheduler.tui.components.entry_summary import (
    MAX_CHAIN_LENGTH,
    MAX_LISTED_NAMES,
    format_entry_params,
    format_names,
    format_progress,
    format_start_time,
    render_countdown,
)
from pyscheduler.tui.components.source_details import build_source_details
from pyscheduler.tui.rendering.glyphs import get_state_indicator
from pyscheduler.tui.rendering.lines import Line, Span, join_parts

type EntryDetails = dict[str, Line]  # by label

_SPARKLINE_GLYPHS = "▁▂▃▄▅▆▇"


def build_entry_details(
    forecaster: StoreForecaster,
    job_name: str,
    entry: Entry | None,
    chain: Sequence[Entry],
    time_formatter: TimeFormatter,
) -> EntryDetails:
    job = forecaster.config.get_job(job_name)
    details: EntryDetails = {"on hold": _render_hold(forecaster, job_name, time_formatter)}
    if entry:
        details["deadline"] = _render_deadline(forecaster, entry, time_formatter)
        if entry.waiting_on:
            details["waiting on"] = [(format_names(entry.waiting_on), "blocked")]
        details["via"] = _render_chain(chain, time_formatter)
        other_upstreams = [
            _render_upstream(forecaster.config, edge, upstream, time_formatter)
            for edge, upstream in find_upstreams(forecaster, entry)
            if not chain or upstream != chain[0]
        ]
        label = "also needs" if chain else "needs"
        details[label] = join_parts(other_upstreams[:MAX_LISTED_NAMES], (", ", "faint"))
        details["likely"] = _render_time_range(forecaster, entry, time_formatter)
    since = (entry.start if entry else time_formatter.now) - DAY
    events = forecaster.snapshot.get_events(job_name, since)
    details["actions"] = join_parts(
        [
            (f"{time_formatter.format_time(event.at)} ", "muted"),
            (sanitize_text(format_event(event)), "text"),
        ]
        for event in events[:-4:-1]
        if not (details["on hold"] and event.kind == "hold")
    )
    if forecaster.config.jobs:
        details["schedule"] = [(_format_schedule(forecaster.config, job, time_formatter), "text")]
    if job.origin:
        details |= build_source_details(forecaster, job.name, job.origin, time_formatter)
    if entry and entry.params:
        details["params"] = [(format_entry_params(entry.params), "text")]
    details["recent"] = _render_sparkline(forecaster.snapshot.get_recent_durations(job_name)[::-1])
    metadata = [
        job.description,
        job.owner and f"owner {job.owner}",
        " ".join(f"#{tag}" for tag in job.tags),
    ]
    details["about"] = join_parts([(sanitize_text(text), "muted")] for text in metadata if text)
    return {label: line for label, line in details.items() if line}


def _render_hold(forecaster: StoreForecaster, job_name: str, time_formatter: TimeFormatter) -> Line:
    if not (hold := next(iter(forecaster.snapshot.get_holds(job_name, time_formatter.now)), None)):
        return []
    event = hold.event
    preposition = "scheduled from" if hold.start > time_formatter.now else "since"
    text = f"{preposition} {time_formatter.format_time(hold.start)}"
    if hold.end < inf:
        text += f" until {time_formatter.format_time(hold.end)}"
    text += f", by {event.who}" * bool(event.who) + f": {event.note}" * bool(event.note)
    return [(sanitize_text(text), "accent")]


def _render_deadline(
    forecaster: StoreForecaster, entry: Entry, time_formatter: TimeFormatter
) -> Line:
    """Render the cause of a deadline risk, if any. The headline shows the deadline itself."""
    risk = forecaster.analyzer.find_deadline_risk(entry)
    if risk is None or risk.deadline_status.state == "on_track":
        return []
    sentence = risk.format_sentence(time_formatter).removeprefix(f"{entry.job} ")
    return [(sanitize_text(sentence), get_state_indicator(risk.deadline_status.state)[1])]


def _render_time_range(
    forecaster: StoreForecaster, entry: Entry, time_formatter: TimeFormatter
) -> Line:
    if entry.conditional or not (entry.state in PENDING_STATES or entry.state == "running"):
        return []
    time_range = forecaster.analyzer.get_time_range(entry)
    format_time = time_formatter.format_time
    ranges = {
        "starts": (format_time(time_range.earliest_start), format_time(time_range.latest_start)),
        "ends": (format_time(time_range.earliest_finish), format_time(time_range.latest_finish)),
    }
    parts = [f"{verb} {low} to {high}" for verb, (low, high) in ranges.items() if low != high]
    return [(", ".join(parts), "text")] if parts else []


def _render_chain(chain: Sequence[Entry], time_formatter: TimeFormatter) -> Line:
    parts: list[Line] = []
    for number, upstream in enumerate(chain[:MAX_CHAIN_LENGTH], 1):
        parts.append([(sanitize_text(upstream.job), "accent")])
        if number == len(chain) or upstream.state not in ("expected", "success", "blocked"):
            state = upstream.state
            role = "muted" if state == "success" else get_state_indicator(state)[1]
            parts[-1].append((f" ({_format_entry_state(upstream, time_formatter)})", role))
    if len(chain) > MAX_CHAIN_LENGTH:
        parts.append([("…", "muted")])
    return join_parts(parts, (" ← ", "muted"))


def _format_entry_state(entry: Entry, time_formatter: TimeFormatter) -> str:
    if entry.state == "running":
        return format_progress(entry, time_formatter)
    if entry.run:
        verb = {"success": "ended", "unknown": "ran"}.get(entry.state, entry.state)
        return f"{verb} {time_formatter.format_time(entry.finish)}"
    start_text = format_start_time(entry, time_formatter)
    if entry.state == "expected":
        duration = entry.median_duration
        return f"{start_text}, {'no history' if duration is None else format_duration(duration)}"
    return f"{render_countdown(entry, time_formatter)[0]}, scheduled {start_text}"


def _render_upstream(
    config: Config, edge: Dependency, upstream: Entry | None, time_formatter: TimeFormatter
) -> Line:
    name_span: Span = (f"{sanitize_text(edge.job)} ", "text")
    if upstream is None:
        job = config.get_job(edge.job)
        reason = "disabled" if not job.enabled else "manual" if job.is_manual else "in a cycle"
        return [name_span, (f"({reason})", "blocked")]
    finished_at = upstream.run and upstream.run.finished
    if finished_at or upstream.state in ("missed", "blocked"):
        time_text = time_formatter.format_time(finished_at or upstream.start)
        return [name_span, get_state_indicator(upstream.state), (f" {time_text}", "muted")]
    indicator = [get_state_indicator("running"), (" ", "text")] if upstream.run else []
    finish_text = time_formatter.format_time(upstream.finish)
    return [name_span, *indicator, (f"until ~{finish_text}", "muted")]


def _format_schedule(config: Config, job: Job, time_formatter: TimeFormatter) -> str:
    if job.name not in config.jobs:
        return "Not in the config, so it has no forecast"
    if job.is_manual and (reason := describe_unlisted_job(job)):
        return f"No forecast: {reason}"
    if job.name in config.graph.cyclic_jobs:
        cycle = next(cycle for cycle in config.graph.cycles if job.name in cycle)
        return f"Never starts: it is in a dependency cycle, {format_names(cycle)}"
    prefix = format_trigger_prefix(job)
    upstream_names = format_names(map(format_dependency, job.depends_on))
    if schedule := job.clock_schedule:
        text = sanitize_text(schedule.describe())
        text += f" ({job.zone})" if job.zone != time_formatter.zone else ""
        text += f", {prefix} {upstream_names}" if upstream_names else ""
    else:
        text = f"{prefix} {upstream_names}" if job.is_follower else "manual only"
    text = text if job.enabled else f"disabled; otherwise {text[0].lower()}{text[1:]}"
    return text[0].upper() + text[1:]


def _render_sparkline(durations: Sequence[float]) -> Line:
    if not durations:
        return []
    low, high = min(durations), max(durations)
    value_range = max(high - low, high / 4, 0.001)  # the lower bound flattens small variations
    levels = (
        round((duration - low) / value_range * (len(_SPARKLINE_GLYPHS) - 1))
        for duration in durations
    )
    range_text = " to ".join(dict.fromkeys(map(format_duration, (low, high))))
    return [
        ("".join(_SPARKLINE_GLYPHS[level] for level in levels), "ghost"),
        (f" {range_text}", "muted"),
    ]
