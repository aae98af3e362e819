"""The escape sequences of the canvas."""

import pyte
import pytest
from rich.console import Console
from textual.strip import Strip

from pyscheduler.tui.themes import load_theme


def emulate_output(output):
    terminal = pyte.Screen(200, 1)
    pyte.Stream(terminal).feed(f"{output}x")  # `x` shows whether the style was reset
    return [terminal.buffer[0][column] for column in range(200)]


@pytest.mark.parametrize(("theme", "color_system"), [("dark", "256"), ("terminal", "standard")])
async def test_output_is_equivalent_to_textuals_and_shorter(shop, theme, color_system):
    console, size, reference_size = Console(color_system=color_system), 0, 0
    async with shop.open_screen((160, 48), theme=load_theme(theme)) as screen:
        for strip in (strip.crop(0, 150) for strip in screen.strips):
            output, reference = strip.render(console), Strip(strip).render(console)
            assert emulate_output(output) == emulate_output(reference)
            size, reference_size = size + len(output), reference_size + len(reference)
    assert size < reference_size
