"""Import run history from a CSV file."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TextIO
from unicodedata import normalize
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.importers.run_history.csv_reader import CsvRowError, CsvTable
from pyscheduler.importers.run_history.exports import (
    COLUMN_ALIASES,
    STATE_ALIASES,
    ExportNormalizer,
    find_state,
)
from pyscheduler.importers.run_history.timestamp_parser import AmbiguousDateError, TimestampParser
from pyscheduler.store.files import StrPath
from pyscheduler.store.run_import import ImportedRunRow, MergeResult, merge_runs
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.text import format_count, format_suggestion

_REQUIRED_COLUMNS = ("job", "started_at", "finished_at", "state")
_EMPTY_VALUES = frozenset(
    {"", "-", "null", "none", "nil", "na", "n/a", "#n/a", "nan", "nat", "\\n"}
)
# pandas writes 0.0 in a column that has missing values.
_EXIT_CODE = re.compile(r"([-+]?[0-9]{1,10})(?:[.,]0+)?")
_LOCK_TIMEOUT_SECONDS = 30
_MAX_COMPARED_JOBS = 50_000


@dataclass(frozen=True)
class RunImportResult:
    merge_result: MergeResult
    notes: list[str]


def import_runs(
    file: TextIO,
    source_name: str,
    store_path: StrPath,
    zone: ZoneInfo,
    date_order: str | None = None,
) -> RunImportResult:
    """Import all runs in `file` atomically. `source_name` identifies the file in error messages."""
    reader = _RunReader(source_name, zone, date_order)
    table = CsvTable(file, source_name, COLUMN_ALIASES, _REQUIRED_COLUMNS)
    with open_for_writing(store_path, _LOCK_TIMEOUT_SECONDS) as connection:
        merge_result = merge_runs(connection, store_path, reader.iter_runs(table))
    return RunImportResult(merge_result, reader.build_notes())


class _RunReader:
    def __init__(self, source_name: str, zone: ZoneInfo, date_order: str | None) -> None:
        self._source_name = source_name
        self._zone = zone
        self._timestamp_parser = TimestampParser(zone, date_order)
        self._job_names: set[str] = set()
        self._transition_run_count = 0
        self._first_transition_line = 0
        self._unstarted_count = 0

    def iter_runs(self, table: CsvTable) -> Iterator[ImportedRunRow]:
        """Yield the runs in `table`.

        Rows with ambiguous dates are deferred to a temporary file, because later rows may determine
        the date order.
        """
        with tempfile.TemporaryFile(
            "w+", encoding="utf-8", errors="replace", newline=""
        ) as deferred_file:
            defer_row = csv.writer(deferred_file).writerow
            normalizer = ExportNormalizer(table)
            for line, row in table:
                if not (cells := normalizer.normalize_row(row)):
                    continue
                try:
                    yield self._parse_run(line, cells)
                except AmbiguousDateError:
                    defer_row([line, *cells])
                except InvalidValue as error:
                    raise CsvRowError(self._source_name, line, str(error)) from None
            self._unstarted_count = normalizer.unstarted_count
            deferred_file.seek(0)
            for line_text, *cells in csv.reader(deferred_file):
                try:
                    yield self._parse_run(int(line_text), cells)
                except InvalidValue as error:
                    raise CsvRowError(self._source_name, int(line_text), str(error)) from None

    def build_notes(self) -> list[str]:
        notes = []
        if self._unstarted_count:
            notes.append(
                f"Left out {format_count(self._unstarted_count, 'run')} with no start yet."
            )
        if self._timestamp_parser.has_used_zone:
            notes.append(f"Times with no offset were read in {self._zone}; see --timezone.")
        if self._transition_run_count:
            notes.append(
                f"{format_count(self._transition_run_count, 'run')}, from line "
                f"{self._first_transition_line}, may be off by an hour: {self._zone} was changing "
                "its UTC offset, so a time with no offset is ambiguous."
            )
        jobs_by_normalized_name: dict[str, list[str]] = {}
        for job in sorted(self._job_names):
            normalized_name = normalize("NFKC", job).casefold().strip(" .")
            jobs_by_normalized_name.setdefault(normalized_name, []).append(job)
        similar_names = [
            " and ".join(map(repr, jobs))
            for jobs in jobs_by_normalized_name.values()
            if len(jobs) > 1
        ]
        if similar_names:
            notes.append(f"These similar names are separate jobs: {'; '.join(similar_names[:5])}.")
        return notes

    def _parse_run(self, line: int, cells: list[str]) -> ImportedRunRow:
        job, start_text, finish_text, state_text, exit_code_text, run_date_text = cells
        if job not in self._job_names:
            _validate_job_name(job)
            if len(self._job_names) < _MAX_COMPARED_JOBS:
                self._job_names.add(job)
        # Parse all three dates before deferring the row: any of them may determine the date order.
        ambiguities: list[AmbiguousDateError] = []
        parser = self._timestamp_parser
        start_times = _parse_cell("started_at", start_text, parser.parse_instants, ambiguities)
        finish_times = _parse_cell("finished_at", finish_text, parser.parse_instants, ambiguities)
        run_date = exit_code = None
        if run_date_text:
            run_date = _parse_cell("run_date", run_date_text, parser.parse_date, ambiguities)
        if ambiguities:
            raise ambiguities[0]
        if not start_times:
            raise InvalidValue("started_at is empty; fill it in, or remove the row")
        started_at, finished_at = start_times[0], None
        if finish_times:
            finished_at = finish_times[0] if finish_times[0] >= started_at else finish_times[-1]
            if finished_at < started_at:
                raise InvalidValue(
                    f"finished_at {finish_text!r} is before started_at {start_text!r}"
                )
            finished_at = _round_time(finished_at)
        if len(start_times) > 1 or len(finish_times or ()) > 1:
            self._transition_run_count += 1
            self._first_transition_line = min(self._first_transition_line or line, line)
        state = _parse_state(state_text, finished_at is not None)
        if exit_code_text:
            exit_code = _parse_cell("exit_code", exit_code_text, _parse_exit_code, ambiguities)
        iso_run_date = run_date.isoformat() if run_date else None
        return job, _round_time(started_at), finished_at, state, exit_code, iso_run_date


def _round_time(instant: float) -> float:
    return round(instant, 3) if instant % 1.0 else instant  # `round` is slow


def _parse_cell[T](
    column: str,
    text: str,
    parse_value: Callable[[str], T],
    ambiguities: list[AmbiguousDateError],
) -> T | None:
    if len(text) <= 4 and text.lower() in _EMPTY_VALUES:
        return None
    try:
        return parse_value(text)
    except AmbiguousDateError as error:
        ambiguities.append(AmbiguousDateError(f"{column} {text!r} {error}"))
        return None
    except InvalidValue as error:
        raise InvalidValue(f"{column} {text[:60]!r} {error}") from None


def _validate_job_name(job: str) -> None:
    if not job:
        raise InvalidValue("job is empty; fill it in, or remove the row")
    if re.search("[\ud800-\udfff]", job):
        raise InvalidValue("the job name is not UTF-8; save the file as CSV UTF-8")
    if re.search(r"[\x00-\x1f\x7f-\x9f]", job):
        raise InvalidValue(f"the job name {job[:60]!r} has a control character; remove it")


@lru_cache(maxsize=256)
def _parse_state(state_text: str, has_finished: bool) -> str:
    is_empty = state_text.lower() in _EMPTY_VALUES
    state = "running" if is_empty else find_state(state_text)
    if state is None:
        hint = (
            format_suggestion(state_text, STATE_ALIASES)
            or f"; use one of {', '.join(STATE_ALIASES)}"
        )
        raise InvalidValue(f"unknown state {state_text[:60]!r}{hint}")
    if has_finished and state == "running":
        raise InvalidValue(f"this run has a finished_at, but its state is {state_text or 'empty'}")
    if not has_finished and state != "running":
        raise InvalidValue(
            f"finished_at is empty, which means in progress, but the state is {state_text!r}; "
            "fill it in, or make the state running"
        )
    return state


def _parse_exit_code(text: str) -> int:
    if not (number_match := _EXIT_CODE.fullmatch(text)):
        raise InvalidValue("is not an integer")
    return int(number_match[1])
