import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.text import format_count, format_suggestion, sanitize_text


@pytest.mark.parametrize(
    ("text", "sanitized"),
    [
        ("[bold]naïve 報告[/]", "[bold]naïve 報告[/]"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]52;c;aGk=\x07a\x1b]0;title\x1b\\b", "ab"),
        ("a\r\nb\tc\u2028d", "a  b c d"),
        ("\x1b\x9b2J\x00\x7f\udcff", "??2J???"),
        ("✏️ report", "✏ report"),
        ("a\u202eb\u200dc", "abc"),
    ],
)
def test_sanitize_text(text, sanitized):
    assert sanitize_text(text) == sanitized


@given(st.text(st.characters() | st.sampled_from("\x1b[]m\x07\\")))
def test_sanitized_text_is_printable_and_idempotent(text):
    sanitized = sanitize_text(text)
    assert sanitized.isprintable()
    assert sanitize_text(sanitized) == sanitized


def test_format_suggestion():
    assert format_suggestion("DUMB", ["index", "Dump"]) == "; did you mean 'Dump'?"
    assert format_suggestion("zebra", ["index", "Dump"]) == format_suggestion("a", []) == ""


def test_format_count():
    assert [format_count(n, "run") for n in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
