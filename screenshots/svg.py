"""Convert terminal screens to SVG: a still image, or an animation of several."""

import re
from collections.abc import Sequence
from html import escape
from itertools import accumulate

from rich.cells import cell_len
from textual.strip import Strip

type Screen = Sequence[Strip]

_CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 9, 19, 10
_UP, _DOWN = (0.44, 0, 0.12, 0.53, 1), (0.44, 0.47, 0.12, 0.53, 1)
_LEFT, _RIGHT = (0, 0.47, 0.56, 0.06, 1), (0.44, 0.47, 0.56, 0.06, 1)
# Drawn as rectangles, since most fonts leave gaps: left, top, width, height, opacity.
_SHAPES = {
    **{glyph: [(0, 1 - n / 8, 1, n / 8, 1)] for n, glyph in enumerate("▁▂▃▄▅▆▇█", 1)},
    "░": [(0, 0.125, 1, 0.875, 0.3)],
    "▓": [(0, 0.125, 1, 0.875, 0.75)],
    "▌": [(0, 0, 0.5, 1, 1)],
    "▖": [(0, 0.5, 0.5, 0.5, 1)],
    "▗": [(0.5, 0.5, 0.5, 0.5, 1)],
    "▚": [(0, 0, 0.5, 0.5, 1), (0.5, 0.5, 0.5, 0.5, 1)],
    "┃": [(0.35, 0, 0.3, 1, 1)],
    "│": [(0.44, 0, 0.12, 1, 1)],
    "─": [(0, 0.47, 1, 0.06, 1)],
    "╭": [_DOWN, _RIGHT],
    "╮": [_DOWN, _LEFT],
    "╰": [_UP, _RIGHT],
    "└": [_UP, _RIGHT],
    "╯": [_UP, _LEFT],
    "├": [_UP, _DOWN, _RIGHT],
}
_SEGMENT_PATTERN = re.compile(r"([▁-█░▓─])\1*|[!-~]+(?: [!-~]+)*|\S")


def render_screenshot(screen: Screen, background: str) -> str:
    lines = [
        f'<g transform="translate(0 {y * _CELL_HEIGHT})">{_render_line(strip, background)}</g>'
        for y, strip in enumerate(screen)
    ]
    return _render_document(screen, background, lines)


def render_animation(
    frames: Sequence[tuple[Screen, float]], poster_index: int, background: str
) -> str:
    """Loop over `frames`, each shown for its seconds. Without animation, one frame is shown."""
    line_ids: dict[str, int] = {}  # frames share most of their lines
    end_times = list(accumulate(seconds for _, seconds in frames))
    styles, groups = [], []
    for index, ((screen, seconds), end) in enumerate(zip(frames, end_times, strict=True)):
        first, last = (100 * time / end_times[-1] for time in (end - seconds, end))
        styles.append(
            f"@keyframes f{index}{{0%{{opacity:0}}{first:.2f}%{{opacity:1}}"
            f"{last:.2f}%,100%{{opacity:0}}}}"
            f"#f{index}{{animation:f{index} {end_times[-1]:g}s step-end infinite}}"
        )
        ids = [
            line_ids.setdefault(_render_line(strip, background), len(line_ids)) for strip in screen
        ]
        uses = "".join(f'<use href="#l{id}" y="{y * _CELL_HEIGHT}"/>' for y, id in enumerate(ids))
        groups.append(f'<g id="f{index}" opacity="{int(index == poster_index)}">{uses}</g>')
    definitions = [f'<g id="l{id}">{shapes}</g>' for shapes, id in line_ids.items()]
    style = ["<style>@media (prefers-reduced-motion: no-preference){", *styles, "}</style>"]
    return _render_document(
        frames[0][0], background, [*style, "<defs>", *definitions, "</defs>", *groups]
    )


def _render_document(screen: Screen, background: str, elements: list[str]) -> str:
    width = screen[0].cell_length * _CELL_WIDTH + 2 * _MARGIN
    height = len(screen) * _CELL_HEIGHT + 2 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-size="15" '
        'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" shape-rendering="crispEdges">\n'
        f'<rect width="{width}" height="{height}" rx="8" fill="{background}"/>\n'
        f'<g transform="translate({_MARGIN} {_MARGIN})">\n{"\n".join(elements)}\n</g>\n</svg>\n'
    )


def _render_line(strip: Strip, background: str) -> str:
    elements, x = [], 0
    for text, style, _ in strip:
        assert style and style.color and style.bgcolor
        foreground, fill = style.color.get_truecolor().hex, style.bgcolor.get_truecolor().hex
        if fill != background:
            elements.append(_format_rect(x, 0, cell_len(text), 1, fill))
        for segment in _SEGMENT_PATTERN.finditer(text):
            column, cell_count = x + cell_len(text[: segment.start()]), cell_len(segment[0])
            if shapes := _SHAPES.get(segment[0][0]):
                elements += (
                    _format_rect(
                        column + left, top, cell_count * width, height, foreground, opacity
                    )
                    for left, top, width, height, opacity in shapes
                )
            else:
                bold = ' font-weight="bold"' if style.bold else ""
                elements.append(
                    f'<text x="{column * _CELL_WIDTH}" y="14" fill="{foreground}"{bold} '
                    f'textLength="{cell_count * _CELL_WIDTH}">{escape(segment[0])}</text>'
                )
        x += cell_len(text)
    return "".join(elements)


def _format_rect(
    x: float, y: float, width: float, height: float, fill: str, opacity: float = 1
) -> str:
    """Return an SVG rectangle. The position and size are in terminal cells."""
    opacity_attribute = f' opacity="{opacity}"' if opacity < 1 else ""
    return (
        f'<rect x="{x * _CELL_WIDTH:g}" y="{y * _CELL_HEIGHT:g}" width="{width * _CELL_WIDTH:g}" '
        f'height="{height * _CELL_HEIGHT:g}" fill="{fill}"{opacity_attribute}/>'
    )
