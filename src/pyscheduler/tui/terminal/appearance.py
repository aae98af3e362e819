"""Adapt themes and glyphs to Textual and to the terminal's capabilities."""

import os

from rich.color import ColorType
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import BUILTIN_THEMES
from textual.theme import Theme as TextualTheme

from pyscheduler.system.environment import read_original_environment
from pyscheduler.tui.rendering.glyphs import convert_to_ascii
from pyscheduler.tui.themes import Theme


class AsciiFilter(LineFilter):
    """Convert all output to ASCII, including Textual's own widgets."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(convert_to_ascii(text), style, control) for text, style, control in segments
        ]


def is_utf8_locale() -> bool:
    """Check the user's original locale variables, since Python coerces the C locale to UTF-8."""
    environment = read_original_environment()
    locale = next(filter(None, map(environment.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "C")
    return "utf8" in locale.lower().replace("-", "")


def is_colour_disabled() -> bool:
    return bool(os.environ.get("NO_COLOR"))


def build_textual_theme(theme: Theme) -> TextualTheme:
    """Convert `theme` for the command palette, which Textual renders."""

    def find_hex_colour(role: str, *, is_background: bool = False) -> str | None:
        role_colour = theme.styles[role].bgcolor if is_background else theme.styles[role].color
        is_exact = role_colour and role_colour.type in (ColorType.TRUECOLOR, ColorType.EIGHT_BIT)
        return role_colour.get_truecolor().hex if role_colour and is_exact else None

    if not (background := find_hex_colour("text", is_background=True)):
        return BUILTIN_THEMES["ansi-dark" if theme.is_dark else "ansi-light"]
    return TextualTheme(
        f"pysched-{theme.name}",
        primary=find_hex_colour("key") or "#5f87d7",
        accent=find_hex_colour("accent"),
        foreground=find_hex_colour("text"),
        background=background,
        surface=find_hex_colour("panel", is_background=True),
        panel=find_hex_colour("panel", is_background=True),
        dark=theme.is_dark,
    )
