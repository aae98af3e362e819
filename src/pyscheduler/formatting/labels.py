"""Labels for states, events and dependencies."""

from collections.abc import Callable

from pyscheduler.formatting.times import format_rounded_duration
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.events import Event
from pyscheduler.schedule.model.jobs import Dependency, Job

FAILURE_VERBS = {
    "failed": "failed",
    "timeout": "timed out",
    "killed": "was killed",
    "lost": "was lost",
}
END_STATE_VERBS = {"success": "succeeded", "unknown": "ran with no logged outcome"} | FAILURE_VERBS
DEADLINE_VERBS = {"at_risk": "may miss", "will_miss": "will miss", "breached": "missed"}
EVENT_VERBS = {
    "run": "ran",
    "kill": "killed",
    "hold": "held",
    "release": "released",
    "mark": "marked",
    "ack": "acknowledged",
}

_CONDITION_SUFFIXES = {"success": "", "failure": " fails", "done": " succeeds or fails"}


def format_usual_duration(
    entry: Entry, format_seconds: Callable[[float], str] = format_rounded_duration
) -> str:
    """Return text such as `usually 4h on Sundays`; empty if `entry` has no history."""
    if entry.median_duration is None:
        return ""
    return f"usually {format_seconds(entry.median_duration)} {entry.duration_label}".rstrip()


def format_miss_probability(probability: float) -> str:
    """Return text such as `~40% risk`, in steps of 5%, and never 0% or 100%."""
    percent = 5 * round(probability * 20)
    return f"{'<5' if percent < 5 else '>95' if percent > 95 else f'~{percent}'}% risk"


def format_queue_wait(entry: Entry) -> str:
    """Return text such as `queued behind dump`; empty if no queue affects `entry`."""
    if entry.queued_behind == entry.job:
        return "queued behind its previous run"
    return f"queued behind {entry.queued_behind}" if entry.queued_behind else ""


def format_dependency(edge: Dependency) -> str:
    """Return text such as `dump` or `the previous dump fails`."""
    prefix = {0: "", -1: "the previous "}.get(edge.run_date, "the ")
    offset_text = f" of {-edge.run_date} run dates earlier" if edge.run_date < -1 else ""
    prefix = "each run of " if edge.per == "run" else prefix
    return f"{prefix}{edge.job}{offset_text}{_CONDITION_SUFFIXES[edge.on]}"


def format_trigger_prefix(job: Job) -> str:
    """Return the words that precede the list of the upstreams of `job`."""
    return "after the first of" if job.trigger == "any" and len(job.depends_on) > 1 else "after"


def describe_unlisted_job(job: Job) -> str | None:
    """Return why the source of `job` gives it no schedule; None if it lists the job."""
    descriptions = {
        "pending": f"not yet synced from {job.source}",
        "missing": f"not found in {job.source}",
        "removed": f"removed from {job.source}",
    }
    return descriptions.get(job.origin.status) if job.origin else None


def format_event(event: Event) -> str:
    """Return text such as `ops held dump for 2h: disk swap`."""
    verb = EVENT_VERBS[event.kind]
    if event.since is not None:
        verb = "scheduled a hold of" if event.kind == "hold" else "cancelled the scheduled hold of"
    words = [event.who or "someone", verb, event.job]
    start = event.since or event.at
    words += [f"as {event.outcome}"] if event.outcome else []
    words += [f"for {format_rounded_duration(event.until - start)}"] if event.until else []
    words += [f"for {event.run_date}"] if event.run_date and event.kind != "kill" else []
    return " ".join(words) + format_note_suffix(event)


def format_note_suffix(event: Event) -> str:
    return f": {event.note}" if event.note else ""
