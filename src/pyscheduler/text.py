"""Text helpers: terminal-safe output, spelling suggestions, counts and joins."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()].)")

# Terminals disagree on how these code points change the width of the preceding character.
_WIDTH_MODIFIERS = frozenset(map(chr, [*range(0xFE00, 0xFE10), *range(0x1F3FB, 0x1F400), 0x20E3]))


def sanitize_text(text: str) -> str:
    """Return `text` on one line, without escape sequences or control characters."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(map(_sanitize_character, _ESCAPE_SEQUENCE.sub("", text)))


def replace_undecodable(text: str) -> str:
    """Replace the bytes of an argument or a variable that are not UTF-8 with U+FFFD."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _sanitize_character(character: str) -> str:
    if character.isspace():
        return " "
    if character in _WIDTH_MODIFIERS or unicodedata.category(character) == "Cf":
        return ""
    return character if character.isprintable() else "?"


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return `; did you mean 'x'?` for the closest of `choices` to `word`, or nothing."""
    return _format_closest_match(word, tuple(choices))


@lru_cache(maxsize=64)  # a generated config can repeat one typo thousands of times
def _format_closest_match(word: str, choices: tuple[str, ...]) -> str:
    from difflib import get_close_matches

    choices_by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), choices_by_lower_case, n=1)
    return f"; did you mean {choices_by_lower_case[matches[0]]!r}?" if matches else ""


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_name_list(names: Sequence[str], max_names: int = 3) -> str:
    """Return `a, b and c`, or `a, b and 48 more` if there are over `max_names` names."""
    words = list(names[:max_names])
    if len(names) > max_names:
        words[max(max_names - 1, 1) :] = [f"{len(names) - max(max_names - 1, 1):,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def join_words(items: Iterable[str], conjunction: str = "and") -> str:
    *leading, last = [*items] or [""]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def join_clauses(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def join_with_spaces(*parts: str) -> str:
    return " ".join(filter(None, parts))
