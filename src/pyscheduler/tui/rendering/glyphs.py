"""The glyph for each state. States are distinguishable without colour, also in ASCII."""

from functools import lru_cache

from rich.cells import cell_len

from pyscheduler.schedule.model.states import CRITICAL_KINDS, WARNING_KINDS
from pyscheduler.tui.rendering.lines import Span

_FAILED_INDICATOR: Span = ("✖", "failed")
_STATE_INDICATORS: dict[str, Span] = {
    **dict.fromkeys(CRITICAL_KINDS, _FAILED_INDICATOR),
    **dict.fromkeys(WARNING_KINDS, ("!", "warning")),
    "success": ("✔", "success"),
    "unknown": ("•", "muted"),
    "running": ("▶", "running"),
    "killed": _FAILED_INDICATOR,
    **dict.fromkeys(("will_miss", "breached"), ("‼", "failed")),
    **dict.fromkeys(("held", "paused"), ("‖", "accent")),
    "retrying": ("↻", "warning"),
    "delayed": ("◌", "warning"),
    "waiting": ("◌", "ghost"),
    "queued": ("…", "muted"),
    "missed": ("○", "warning"),
    "blocked": ("╳", "blocked"),
    "cycle": ("∞", "warning"),
    "skipped": ("»", "muted"),
    "disabled": ("–", "faint"),
    "not reporting": ("?", "muted"),
}

_SHORT_STATE_WORDS = {
    "success": "ok",
    "unknown": "ran",
    "overrunning": "overrun",
    "breached": "breached",
    "not reporting": "no data",
    "source_down": "down",
    "unknown_job": "not found",
    "unknown_outcome": "no exit",
    "starts_before_upstream": "too early",
}

# Each pair is a glyph and its ASCII fallback.
_ASCII_PAIRS = (
    "█# ▓% ▒q ░: ╌- ◇~ ┃I ╏R ╋M ═= ‼E ∞8 "
    "▚X ○o ╳B »/ ·. ✖X ✔+ ▶> ◀< ↻@ ‖= ●* ▼v ▲^ ←< →> ↑^ ↓v …~ –- "
    "─- ━= │| ┊' ├| └` ▁_ ▂. ▃- ▄u •u ▅= ▆+ ▇# ▔- ▀- ▌> ▏| ▎| ▊| ▕| 🔎> "
    "╭+ ╮+ ╰+ ╯+ ▸> ▾v ◆* ▖# ▗# ◌w ■#"
)
_ASCII_FALLBACKS = {pair[0]: pair[1] for pair in _ASCII_PAIRS.split()}


def get_state_indicator(state: str) -> Span:
    return _STATE_INDICATORS.get(state, ("·", "muted"))


def format_state(state: str) -> str:
    return {"breached": "past deadline", "timeout": "timed out"}.get(state, state.replace("_", " "))


def render_state_word(state: str) -> Span:
    """Render `state` in at most nine cells."""
    role = "muted" if state == "success" else get_state_indicator(state)[1]
    return _SHORT_STATE_WORDS.get(state) or format_state(state), role


def convert_to_ascii(text: str) -> str:
    """Return an ASCII version of `text` with the same width in cells."""
    return text if text.isascii() else "".join(map(_get_ascii_fallback, text))


@lru_cache(maxsize=4096)
def _get_ascii_fallback(character: str) -> str:
    if character.isascii():
        return character
    if character in _ASCII_FALLBACKS:
        return _ASCII_FALLBACKS[character].ljust(cell_len(character))
    from unicodedata import normalize

    base_character = normalize("NFD", character)[0]
    return (base_character if base_character.isascii() else "?") * cell_len(character)
