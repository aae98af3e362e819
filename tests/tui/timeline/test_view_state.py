"""The viewport, axis, scrolling and trail, without a terminal."""

from datetime import date
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.tui.timeline.axis import build_axis
from pyscheduler.tui.timeline.view_state import (
    TrailStep,
    ViewState,
    compute_top_index,
    get_trail_words,
)
from pyscheduler.tui.timeline.viewport import ZOOM_LEVELS, Viewport

ZONES = st.sampled_from(["UTC", "Europe/London", "Asia/Kathmandu", "Australia/Lord_Howe"]).map(
    ZoneInfo
)
INSTANTS = st.floats(1.79e9, 1.83e9) | st.sampled_from([1824944400.0, 1806195600.0, 1822491000.0])
SPANS = st.sampled_from(list(ZOOM_LEVELS.values()))
CELL_COUNTS = st.integers(25, 260)


@given(SPANS, INSTANTS, CELL_COUNTS, ZONES)
def test_grid_covers_span_and_contains_now(span, now, count, zone):
    grid = Viewport(span).build_grid(now, count, zone)
    assert span <= grid.end - grid.start <= max(2 * span, count)
    assert 0 < grid.get_cell_index(now) < count - 1


@given(SPANS, INSTANTS, CELL_COUNTS, st.integers(-60, 60))
def test_pan_moves_by_whole_cells(span, now, count, cells):
    zone = ZoneInfo("Asia/Kathmandu")
    grid = Viewport(span).build_grid(now, count, zone)
    assert Viewport(span).pan_by(cells, grid).build_grid(
        now, count, zone
    ).start == grid.get_cell_time(cells)


@given(SPANS, INSTANTS, CELL_COUNTS, ZONES)
def test_axis_label_starts_in_cell_of_its_time(span, now, count, zone):
    grid = Viewport(span).build_grid(now, count, zone)
    time_formatter = TimeFormatter(zone, now)
    cell, label_count = 0, 0
    for text, _ in build_axis(grid, zone, -1, 2).lines[1]:
        if ":" in text:
            seconds = range(
                int(grid.get_cell_time(cell)) // 60 * 60, int(grid.get_cell_time(cell + 1)) + 1, 60
            )
            assert text[:5] in {
                f"{time_formatter.to_local_datetime(second):%H:%M}" for second in seconds
            }
        cell += len(text)
        label_count += bool(text.strip())
    assert cell <= count and label_count >= 1


@given(st.data(), st.integers(1, 50), st.integers(1, 200), st.integers(-100, 300))
def test_top_index_keeps_row_visible_and_page_full(data, visible_count, row_count, top):
    index = data.draw(st.integers(0, row_count - 1))
    new_top = compute_top_index(index, top, visible_count, row_count)
    assert 0 <= new_top <= index < new_top + visible_count <= max(row_count, visible_count)
    if 0 <= top <= index < top + visible_count <= row_count:
        assert new_top == top


def test_trail_separates_disconnected_steps():
    def build_step(origin, arrow, target):
        return TrailStep(ViewState(), EntryRef(origin, date.min), arrow, EntryRef(target, date.min))

    trail = (build_step("c", "←", "b"), build_step("b", "→", "d"), build_step("x", "←", "y"))
    assert " ".join(get_trail_words(trail)) == "c ← b → d · x ← y"
