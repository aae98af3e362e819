"""The settings of alert channels."""

from pathlib import Path
from typing import Literal

from msgspec import Struct


class AlertChannel(Struct, frozen=True):
    """One item of `alerts`. Exactly one of `url`, `url_env` and `command` is set."""

    name: str
    url: str | None = None
    url_env: str | None = None
    command: str | tuple[str, ...] | None = None
    severity: Literal["warning", "critical"] | None = None  # None: by the type of service
    delay: float | None = None  # None: by the problem's severity
    repeat: float | None = None
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    jobs: tuple[str, ...] = ()  # names or globs
    log_lines: int = 0
    file: str = ""
    line: int = 0
    cwd: Path | None = None

    def __repr__(self) -> str:
        return f"<AlertChannel {self.name}>"  # `url` holds secrets
