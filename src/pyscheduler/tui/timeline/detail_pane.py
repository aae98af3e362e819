"""Render the pane below the rows: the trail, the selected entry's details and the next starts."""

from collections.abc import Sequence
from itertools import islice

from pyscheduler.analysis.checks.source_checks import get_source_key
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.text import format_count, sanitize_text
from pyscheduler.tui.components import entry_summary
from pyscheduler.tui.components.entry_details import EntryDetails, build_entry_details
from pyscheduler.tui.rendering.glyphs import get_state_indicator, render_state_word
from pyscheduler.tui.rendering.lines import (
    Line,
    get_line_width,
    indent_lines,
    join_parts,
    pad_line,
    pad_to_height,
    truncate_middle,
    wrap_line,
)
from pyscheduler.tui.rendering.panels import (
    PANEL_MARGIN_WIDTH,
    add_corners,
    join_panels,
    render_labelled_lines,
    render_panel,
    render_rule,
    wrap_paragraphs,
)
from pyscheduler.tui.timeline.chart import compute_bar_extent
from pyscheduler.tui.timeline.groups import sort_group_states
from pyscheduler.tui.timeline.legend import render_legend
from pyscheduler.tui.timeline.navigator import Navigator
from pyscheduler.tui.timeline.rows import Group
from pyscheduler.tui.timeline.view_state import get_trail_words

# On a small screen each group shares a line, and only `_COMPACT_LABELS` are shown.
_COMPACT_GROUPS = (
    ("on hold",),
    ("waiting on", "via", "also needs", "needs"),
    ("deadline",),
    ("actions",),
    ("schedule", "params", "likely"),
    ("recent", "about"),
)
_COMPACT_LABELS = {"on hold", "likely", *_COMPACT_GROUPS[1]}


def render_detail_pane(
    monitor: JobMonitor,
    navigator: Navigator,
    time_formatter: TimeFormatter,
    entry: Entry | None,
    chain: Sequence[Entry],
) -> list[Line]:
    layout = navigator.layout
    height, pane_width = layout.detail_height, layout.width - layout.side_width
    width = pane_width - (PANEL_MARGIN_WIDTH if layout.has_borders else 2)
    has_next_line = not layout.side_width and height > 1
    height -= has_next_line
    lines: list[Line] = []
    if (job := navigator.job) is not None:
        headline = entry_summary.render_headline(monitor.forecaster, job, entry, time_formatter)
        details = build_entry_details(monitor.forecaster, job, entry, chain, time_formatter)
        if height > 5:
            lines = wrap_line(headline, width, 2)
            lines += render_labelled_lines(details, width, height - len(lines))
        else:
            texts = [
                headline,
                *filter(None, (_join_details(details, group) for group in _COMPACT_GROUPS)),
            ]
            lines = [line for text in wrap_paragraphs(texts, width, height) for line in text]
    elif (row := navigator.row) and row.group:
        texts = _describe_group(monitor, navigator, row.group, time_formatter, height)
        lines = [line for text in wrap_paragraphs(texts, width, height) for line in text]
    lines = pad_to_height(lines, height)
    if has_next_line:
        lines.append(_render_next_line(monitor, time_formatter, width))
    rule = render_chart_rule(navigator, entry, time_formatter.now)
    if not layout.has_borders:
        return [rule, *indent_lines(lines)]
    panels = [render_panel([("details", "heading")], lines, pane_width, len(lines) + 2)]
    if side_width := layout.side_width:
        side = _render_next_panel(monitor, time_formatter, side_width - PANEL_MARGIN_WIDTH, height)
        panels.append(render_panel([("upcoming", "heading")], side, side_width, height + 2))
    return [rule, *join_panels(*panels)]


def _describe_group(
    monitor: JobMonitor,
    navigator: Navigator,
    group: Group,
    time_formatter: TimeFormatter,
    height: int,
) -> list[Line]:
    """Return the counts of the states in `group`, and then its most severe problems."""
    parts: list[Line] = [
        [(sanitize_text(group.label), "title")],
        [(format_count(len(group.job_names), "job"), "text")],
    ]
    for state, count in sort_group_states(group):
        word, role = render_state_word(state)
        parts.append([(f"{count:,} {word}", role)])
    problems = (
        problem
        for problem in monitor.get_problems()
        if problem.key == get_source_key(group.source)
        or group in navigator.row_list.tree.iter_ancestors(problem.root_job)
    )
    texts = [join_parts(parts)]
    for problem in islice(problems, max(height - 1, 0)):
        sentence = problem.format_sentence(time_formatter)
        texts.append([get_state_indicator(problem.worst_kind), (f" {sentence}", "text")])
    return texts


def _join_details(details: EntryDetails, labels: Sequence[str]) -> Line:
    return join_parts(
        [(f"{label} ", "muted"), *details[label]] if label in _COMPACT_LABELS else details[label]
        for label in labels
        if label in details
    )


def render_chart_rule(navigator: Navigator, entry: Entry | None, now: float) -> Line:
    """Render the line below the chart: the trail, a pointer to `entry`, and the view's settings."""
    layout, view, grid = navigator.layout, navigator.view, navigator.grid
    marked_count = len(navigator.marked_jobs)
    is_regrouped = navigator.selected_grouping not in (None, "none")
    notes: list[Line] = [
        [(f"◆ {marked_count:,} selected", "key")] if marked_count else [],
        [(f"grouped by {navigator.grouping}", "muted")] if is_regrouped else [],
        [(f"/{sanitize_text(view.query)}", "accent")] if view.query else [],
        [(f"by {navigator.order}", "muted")] if navigator.order != "dependency" else [],
        [] if view.viewport.follows_now else [("n", "key"), (" for now", "muted")],
    ]
    right = join_parts(notes)
    words = [sanitize_text(word) for word in get_trail_words(navigator.trail)]
    trail = [(f"{word} ", "muted" if index % 2 else "accent") for index, word in enumerate(words)]
    while len(trail) > 3 and get_line_width(trail) > layout.width - get_line_width(right) - 6:
        trail[:3] = [("… ", "muted")]
    trail[-1:] = [(text.rstrip(), "title") for text, _ in trail[-1:]]
    pointer, label_width = None, layout.label_width - layout.has_borders
    if cells := compute_bar_extent(entry, grid, now):
        glyph = "◀" if cells.stop <= 0 else "▶" if cells.start >= grid.cell_count else "▲"
        pointer = (
            label_width + min(max(cells.start, 0), grid.cell_count - 1),
            (glyph, "selected"),
        )
    if layout.has_borders:
        return add_corners(render_rule(layout.width - 2, trail, right, pointer), "╰╯")
    if not (trail or right):
        trail = render_legend(navigator.get_visible_lanes(), label_width - 3)
    return render_rule(layout.width, trail, right, pointer)


def _render_next_line(monitor: JobMonitor, time_formatter: TimeFormatter, width: int) -> Line:
    line: Line = [("Next: ", "muted")]
    for entry in monitor.get_next_entries(8):
        name = truncate_middle(sanitize_text(entry.job), 24)
        item: Line = [
            (f"{name} ", "text"),
            (entry_summary.format_start_time(entry, time_formatter), "muted"),
        ]
        if len(line) > 1:
            item.insert(0, (" · ", "faint"))
            if get_line_width(line + item) > width:
                break
        line += item
    return line if len(line) > 1 else _render_no_upcoming_hint(monitor)


def _render_next_panel(
    monitor: JobMonitor, time_formatter: TimeFormatter, width: int, height: int
) -> list[Line]:
    lines: list[Line] = []
    entries = monitor.get_next_entries(height)
    start_texts = [entry_summary.format_start_time(entry, time_formatter) for entry in entries]
    time_width = max(map(len, start_texts), default=0) + 2
    for entry, start_text in zip(entries, start_texts, strict=True):
        via_job = (entry.queued_behind or entry.via or "").removeprefix(
            f"{entry.job.rpartition('/')[0]}/"
        )
        via = f" ← {sanitize_text(via_job)}" if via_job else ""
        time_columns = pad_line([(start_text, "text")], time_width)
        time_columns += pad_line([entry_summary.render_countdown(entry, time_formatter)], 9)
        lines.append(
            pad_line([*time_columns, (sanitize_text(entry.job), "text"), (via, "muted")], width)
        )
    return lines or wrap_line(_render_no_upcoming_hint(monitor), width)


def _render_no_upcoming_hint(monitor: JobMonitor) -> Line:
    if monitor.config.path is None:
        return [
            ("No config, so no forecast. ", "muted"),
            ("pysched init", "key"),
            (" writes one.", "muted"),
        ]
    return [("Nothing is scheduled to start.", "muted")]
