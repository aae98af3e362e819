"""Padding, truncation and wrapping of styled lines."""

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from pyscheduler.tui.rendering.lines import (
    get_line_width,
    get_plain_text,
    pad_line,
    truncate_middle,
    wrap_line,
)


@given(
    st.lists(st.tuples(st.text("ab 日é", max_size=30), st.just("text")), max_size=5),
    st.integers(2, 40),
)
def test_line_helpers_respect_width_and_wrapping_preserves_text(line, width):
    assert get_line_width(pad_line(line, width)) == width
    assert cell_len(truncate_middle(get_plain_text(line), width)) <= width
    lines = wrap_line(line, width)
    assert all(get_line_width(wrapped_line) <= width for wrapped_line in lines)
    assert "".join(map(get_plain_text, lines)).replace(" ", "") == get_plain_text(line).replace(
        " ", ""
    )
