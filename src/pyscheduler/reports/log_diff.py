"""The lines of a log that another run's log lacks, apart from timestamps, ids and numbers.

A line differs only if the other log has no such line at all. So the order of parallel output and
the number of progress lines are no difference, and the cost is linear.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.snapshots.history_queries import iter_earlier_successes

type DiffKind = Literal["same", "new", "missing"]

CONTEXT_LINE_COUNT = 3
NO_DIFFERENCE_MESSAGE = "No line differs, apart from timestamps, ids and numbers."

_LINES_PER_STEP = 100
_MAX_BASELINE_CANDIDATES = 100
_CALENDAR_NAME = (
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Jan(?:uary)?"
    r"|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:tember)?|Oct(?:ober)?"
    r"|(?:Nov|Dec)(?:ember)?)"
)
# A word of ASCII letters and digits. Unlike `\b`, an underscore or CJK text ends it.
_VALUE = (
    rf"(?<![^\W_])(?:[a-zA-Z]*+\d[a-zA-Z\d]*+|{_CALENDAR_NAME}\b|[a-f]{{7,}}\b|[A-F]{{7,}}\b"
    r"|tmp\.?\w{6,}|(?<=-)[a-f]{4}(?=-))"
)
_UNIT = r"(?:[kKMGT]i?B|B|bytes|[mun]?s|[AP]M|UTC|GMT|BST|[CEW]ES?T|(?:[ACEMP]|A[CE]|NZ)[SD]T)\b"
# Adjacent values are one mask, so that `987` matches `1,024`, and `59s` matches `1m 2s`.
_VARIABLE_PATTERN = re.compile(rf"[-+]?{_VALUE}(?:[-+.,:/ ]{{1,3}}{_VALUE}| {_UNIT})*+", re.ASCII)


class LineSource(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> str: ...


class DiffLine(NamedTuple):
    kind: DiffKind
    line_index: int  # in the baseline if `kind` is `missing`, and otherwise in the log


class LogDiff:
    """`lines` holds the whole log, and the baseline's missing lines where they would have been."""

    def __init__(self, log: LineSource, baseline: LineSource) -> None:
        self._log, self._baseline = log, baseline
        self.lines: list[DiffLine] = []
        self.new_count = self.missing_count = 0
        self.hunk_starts: list[int] = []  # indexes into `lines`
        self.first_new_index: int | None = None

    def get_text(self, line: DiffLine) -> str:
        return (self._baseline if line.kind == "missing" else self._log)[line.line_index]

    def iter_steps(self) -> Iterator[None]:
        """Compute the result, yielding after each millisecond or so of work."""
        log_keys: list[str] = []
        counts: Counter[str] = Counter()
        for index in range(len(self._log)):
            log_keys.append(key := mask_line(self._log[index]))
            counts[key] += 1
            if not index % _LINES_PER_STEP:
                yield
        # A missing line follows the same occurrence of the shared line that preceded it.
        baseline_counts: Counter[str] = Counter()
        missing_by_anchor: dict[tuple[str, int], list[int]] = {}
        anchor = "", 0
        for index in range(len(self._baseline)):
            if (key := mask_line(self._baseline[index])) in counts and key:
                baseline_counts[key] += 1
                anchor = key, min(baseline_counts[key], counts[key])
            elif key:
                missing_by_anchor.setdefault(anchor, []).append(index)
            if not index % _LINES_PER_STEP:
                yield
        counts.clear()
        missing = missing_by_anchor.get(("", 0), [])
        for index, key in enumerate(log_keys):
            if key in baseline_counts:
                yield from self._append_missing_lines(missing)
                counts[key] += 1
                missing = missing_by_anchor.get((key, counts[key]), [])
            self._append_line("new" if key and key not in baseline_counts else "same", index)
            if not index % _LINES_PER_STEP:
                yield
        yield from self._append_missing_lines(missing)

    def iter_hunks(self) -> Iterator[list[DiffLine]]:
        """Yield the differences, with `CONTEXT_LINE_COUNT` lines before and after each."""
        start = stop = 0
        for index, line in enumerate(self.lines):
            if line.kind != "same":
                if index - CONTEXT_LINE_COUNT > stop or not stop:
                    if stop:
                        yield self.lines[start:stop]
                    start = max(index - CONTEXT_LINE_COUNT, 0)
                stop = index + 1 + CONTEXT_LINE_COUNT
        if stop:
            yield self.lines[start:stop]

    def _append_missing_lines(self, indexes: list[int]) -> Iterator[None]:
        for count, index in enumerate(indexes, 1):
            self._append_line("missing", index)
            if not count % _LINES_PER_STEP:
                yield

    def _append_line(self, kind: DiffKind, line_index: int) -> None:
        if kind != "same" and (not self.lines or self.lines[-1].kind == "same"):
            self.hunk_starts.append(len(self.lines))
        if kind == "new" and self.first_new_index is None:
            self.first_new_index = len(self.lines)
        self.new_count += kind == "new"
        self.missing_count += kind == "missing"
        self.lines.append(DiffLine(kind, line_index))


def mask_line(line: str) -> str:
    """Return `line` with each timestamp, id and number replaced by `#`, and without padding."""
    return "".join(_VARIABLE_PATTERN.sub("#", line).split())


def find_baseline_run(forecaster: StoreForecaster, run: Run) -> Run | None:
    """Return the last success before `run` that has a log, with the same params if possible."""
    params, fallback = forecaster.matcher.match_run(run).params, None
    for success in iter_earlier_successes(forecaster.snapshot, run, _MAX_BASELINE_CANDIDATES):
        if success.log or success.is_synced:
            if forecaster.matcher.match_run(success).params == params:
                return success
            fallback = fallback or success
    return fallback
