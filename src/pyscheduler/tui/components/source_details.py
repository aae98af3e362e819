"""The labelled details of a synced job: the age of its data, and its source's notes."""

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.model.jobs import JobOrigin
from pyscheduler.text import sanitize_text
from pyscheduler.tui.rendering.lines import Line, join_parts


def build_source_details(
    forecaster: StoreForecaster, job_name: str, origin: JobOrigin, time_formatter: TimeFormatter
) -> dict[str, Line]:
    status = forecaster.snapshot.get_source_status(origin.source)
    state = forecaster.snapshot.get_synced_job_state(job_name)
    parts: list[Line] = [[(origin.source, "text")]]
    # The time of a healthy source's last sync would redraw the line every interval.
    if status.error:
        age = time_formatter.format_relative_time(status.synced_at) if status.synced_at else "never"
        parts.append([(f"down, last synced {age}", "warning")])
    if state.wait_reason:
        parts.append([(f"waiting: {sanitize_text(state.wait_reason)}", "warning")])
    if state.next_start is not None and state.next_start >= time_formatter.now:
        parts.append(
            [(f"reports a next start of {time_formatter.format_time(state.next_start)}", "muted")]
        )
    notes = " ".join(map(sanitize_text, origin.notes))
    return {"source": join_parts(parts), "note": [(notes, "muted")] if notes else []}
