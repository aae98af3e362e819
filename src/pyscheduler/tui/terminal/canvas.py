"""The app's only widget. It displays lines and repaints only the changed prefix of each."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from pyscheduler.tui.rendering.lines import Line, Span, get_line_width, pad_line

_STRIP_CACHE_SIZE = 200


class _CanvasStrip(Strip):
    """A `Strip` that sends fewer bytes, and has no reference cycle."""

    __slots__ = ()

    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        # `Strip.divide` would cache a reference to the strip in itself. That cycle needs the
        # garbage collector, whose pause delays input and grows with the job count.
        cuts = list(cuts)
        return [self] if cuts == [self.cell_length] else super().divide(cuts)

    def crop(self, start: int, end: int | None = None) -> Strip:
        strip = super().crop(start, end)
        return self if strip is self else _CanvasStrip(strip, strip.cell_length)

    def render(self, console: Console) -> str:
        """Return the escape sequences. Unlike `Strip`, do not repeat an unchanged background."""
        color_system = COLOR_SYSTEMS[console.color_system or "truecolor"]
        styles = [None, *(segment.style for segment in self)]
        parts = (
            _format_style_change(previous_style, segment.style, color_system) + segment.text
            for previous_style, segment in zip(styles, self, strict=False)
        )
        return "".join(parts) + "\x1b[0m"


@lru_cache(maxsize=1024)
def _format_style_change(old: Style | None, new: Style | None, color_system: ColorSystem) -> str:
    if old and new and new.color and old + Style(color=new.color) == new:
        return f"\x1b[{';'.join(new.color.downgrade(color_system).get_ansi_codes())}m"
    return f"\x1b[0;{Strip.render_ansi(new or Style(), color_system)}m".replace(";m", "m")


class Canvas(Widget, can_focus=True):
    ALLOW_SELECT = False

    def __init__(self, resolve_style: Callable[[str], Style]) -> None:
        super().__init__()
        self.auto_links = False
        self._resolve_style = resolve_style
        self._lines: list[Line] = []
        self._get_strip = lru_cache(_STRIP_CACHE_SIZE)(self._build_strip)  # reused on scroll

    def set_lines(self, lines: list[Line]) -> None:
        previous_lines, self._lines = self._lines, lines
        if len(previous_lines) != len(lines):
            self._redraw_all_lines()
            return
        for y, (old_line, new_line) in enumerate(zip(previous_lines, lines, strict=True)):
            if old_line != new_line:
                self.refresh(Region(0, y, _compute_changed_width(old_line, new_line), 1))

    def set_style_resolver(self, resolve_style: Callable[[str], Style]) -> None:
        self._resolve_style = resolve_style
        self._redraw_all_lines()

    def render_lines(self, crop: Region) -> list[Strip]:
        # There are no borders or padding to add, so bypass Textual's styles cache.
        strip_options = self.size.width, tuple(self.get_line_filters()), self.styles.background
        lines = (self._lines[y] if y < len(self._lines) else () for y in crop.line_range)
        return [
            self._get_strip(tuple(line), *strip_options).crop(crop.x, crop.right) for line in lines
        ]

    def render_line(self, y: int) -> Strip:
        return self.render_lines(Region(0, y, self.size.width, 1))[0]

    def _build_strip(
        self, line: tuple[Span, ...], width: int, filters: tuple[LineFilter, ...], background: Color
    ) -> Strip:
        segments = self._build_segments(pad_line(list(line), width))
        for line_filter in filters:
            segments = line_filter.apply(segments, background)
        return _CanvasStrip(segments, width)

    def _build_segments(self, line: Line) -> list[Segment]:
        """Merge the spans of `line` into a minimum of segments: each costs 10 to 40 bytes."""
        segments: list[Segment] = []
        for text, role in line:
            style = self._resolve_style(role)
            previous = segments[-1] if segments else None
            if (
                previous
                and previous.style
                and (
                    style is previous.style or _is_blank_in_both_styles(text, style, previous.style)
                )
            ):
                segments[-1] = Segment(previous.text + text, previous.style)
            elif (
                previous
                and previous.style
                and _is_blank_in_both_styles(previous.text, previous.style, style)
            ):
                segments[-1] = Segment(previous.text + text, style)
            else:
                segments.append(Segment(text, style))
        return segments

    def _redraw_all_lines(self) -> None:
        self._get_strip.cache_clear()
        self.refresh()


def _is_blank_in_both_styles(text: str, style: Style, other_style: Style) -> bool:
    """Return whether `text` is blank and renders identically in `style` and `other_style`."""
    if text.strip(" ") or style.bgcolor != other_style.bgcolor:
        return False
    return not (style.reverse or other_style.reverse or style.underline or other_style.underline)


def _compute_changed_width(old_line: Line, new_line: Line) -> int:
    """Return the width in cells up to the last difference between `old_line` and `new_line`."""
    old_width, new_width = get_line_width(old_line), get_line_width(new_line)
    if old_width != new_width:
        return max(old_width, new_width)
    for old_span, new_span in zip(reversed(old_line), reversed(new_line), strict=False):
        if old_span != new_span:
            if old_span[1] == new_span[1]:  # usually padding, of different widths
                texts = old_span[0], new_span[0]
                new_width -= min(len(text) - len(text.rstrip(" ")) for text in texts)
            break
        new_width -= get_line_width([new_span])
    return max(new_width, 1)
