"""The options of `pysched exec` that describe how a command behaves."""

from collections.abc import Collection


class ExecOptions:
    def __init__(
        self,
        success_exit_codes: Collection[int] | None = None,
        *,
        excludes_sleep: bool = False,
        has_cgroup_signals: bool = False,
    ) -> None:
        self.success_exit_codes = success_exit_codes  # None: those of the job in the config
        self.excludes_sleep = excludes_sleep
        self.has_cgroup_signals = has_cgroup_signals


def parse_exit_codes(text: str) -> list[int] | None:
    """Return the statuses in `text`, such as `24,75`, or None if it is invalid."""
    words = [word.strip() for word in text.split(",")]
    if all(word.isascii() and word.isdigit() and len(word) < 4 for word in words):
        return codes if max(codes := list(map(int, words))) < 256 else None
    return None
