"""The display form of a log line, and its level."""

import re
from typing import Literal

from pyscheduler.text import sanitize_text

# A lower-case word counts only as a label, so that `0 errors` and `error_count=0` do not.
_LEVEL_PATTERN = (
    r"\b(?:{upper})\b(?![=:] ?0\b)|(?i:\b(?:{label})(?::(?! ?0\b)|\]))"
    r"""|(?i:\b(?:level|severity)"?[=:] ?"?(?:{label})\b)"""
)
_ERROR_PATTERN = re.compile(
    _LEVEL_PATTERN.format(
        upper="ERROR|ERR|FATAL|CRITICAL|CRIT|SEVERE|PANIC|FAILED|FAIL",
        label="error|fatal|critical|panic|failed",
    )
    + r"|^Traceback \(|\w(?:Error|Exception)(?::|$)|^E: |^Killed$|Segmentation fault"
    r"|: (?:Permission denied|No such file or directory|No space left on device|command not found)"
)
_WARNING_PATTERN = re.compile(
    _LEVEL_PATTERN.format(upper="WARNING|WARN", label="warning|warn") + r"|\wWarning:|^W: "
)


def classify_log_line(line: str) -> Literal["error", "warning"] | None:
    """Return the level that `line` names first, if it is an error or a warning."""
    error, warning = _ERROR_PATTERN.search(line), _WARNING_PATTERN.search(line)
    if warning and not (error and error.start() < warning.start()):
        return "warning"
    return "error" if error else None


def clean_log_line(line: str) -> str:
    return sanitize_text(apply_carriage_returns(line).expandtabs())


def apply_carriage_returns(line: str) -> str:
    """Return the text after the last carriage return, as a terminal shows a progress bar."""
    return line.rstrip("\r").rpartition("\r")[2]
