"""Immutable view state: the viewport, the selection and the navigation trail."""

from msgspec import Struct

from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.tui.timeline.viewport import Viewport


class Selection(Struct, frozen=True):
    """The selected job and entry. With no `anchor_time`, the job's default entry is selected."""

    job: str = ""  # or the key of a group
    ref: EntryRef | None = None
    anchor_time: float | None = None  # preserved when the selection moves between jobs


class ViewState(Struct, frozen=True):
    viewport: Viewport = Viewport()
    selection: Selection = Selection()
    top: int = 0  # index of the first visible row
    query: str = ""
    revealed: frozenset[str] = frozenset()  # jobs shown even if `query` excludes them


class TrailStep(Struct, frozen=True):
    previous_view: ViewState
    origin: EntryRef
    arrow: str  # ← to an upstream, → to a follower
    target: EntryRef


type Trail = tuple[TrailStep, ...]


def get_trail_words(trail: Trail) -> list[str]:
    """Return the job names and arrows of `trail`, such as `report ← index ← dump`."""
    words: list[str] = []
    for step in trail:
        if not words or words[-1] != step.origin.job:
            words += ["·", step.origin.job] if words else [step.origin.job]
        words += [step.arrow, step.target.job]
    return words


def compute_top_index(index: int, top_index: int, visible_count: int, row_count: int) -> int:
    """Return the top index that makes row `index` visible. A distant row is centred."""
    if not top_index - 1 <= index <= top_index + visible_count:
        top_index = index - visible_count // 2
    return max(0, min(max(top_index, index + 1 - visible_count), index, row_count - visible_count))
