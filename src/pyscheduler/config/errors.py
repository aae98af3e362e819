"""`ConfigError`, which reports every issue in a config at once."""

from typing import NamedTuple

from pyscheduler.errors import PyschedError
from pyscheduler.text import sanitize_text


class ConfigIssue(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return sanitize_text(f"{self.file}:{self.line}: {self.message}")


class ConfigError(PyschedError, ValueError):
    """An invalid config. The message has one line per issue: `file:line: error; fix`."""

    def __init__(self, issues: list[ConfigIssue], patterns: tuple[str, ...] = ()) -> None:
        # Deduplicate: an issue in an anchored node is reported once per alias.
        self.mistakes = sorted(dict.fromkeys(issues), key=lambda issue: issue[:2])
        self.patterns = patterns
        super().__init__("\n".join(map(str, self.mistakes)))
