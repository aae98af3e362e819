"""The `pysched import` group, and `pysched import runs`."""

import io
import os
import sys
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import click

from pyscheduler.cli.commands.import_jobs import import_crontab_command, import_systemd_command
from pyscheduler.cli.options import add_workspace_options
from pyscheduler.cli.output import print_line
from pyscheduler.importers.run_history.importer import import_runs
from pyscheduler.importers.run_history.timestamp_parser import DATE_ORDERS
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.text import format_count
from pyscheduler.workspace.workspace import Workspace


@click.group("import", commands=[import_crontab_command, import_systemd_command])
def import_command() -> None:
    """Import jobs from cron or systemd, or history from CSV."""


@import_command.command("runs")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--timezone",
    metavar="ZONE",
    help="The time zone of times with no offset. Default: the config's.",
)
@click.option(
    "--date-order",
    type=click.Choice(list(DATE_ORDERS), case_sensitive=False),
    help="The field order of dates like 01/02/2024, if the file is ambiguous.",
)
@add_workspace_options
def import_runs_command(
    file: BinaryIO, timezone: str | None, date_order: str | None, workspace: Workspace
) -> None:
    """Add the runs in a CSV file (- for stdin) to the store.

    The columns are job, started_at, finished_at and state, and optionally run_date and exit_code.
    An empty finished_at is a run in progress. The import is atomic, and runs that are already in
    the store are not added again.
    """
    zone = parse_zone(timezone) if timezone else workspace.config.zone
    store = workspace.store_path
    with _track_progress(file) as report_progress:
        reader = io.BufferedReader(_ProgressReader(file, report_progress), 2**16)
        text = io.TextIOWrapper(reader, "utf-8-sig", errors="surrogateescape", newline="")
        imported = import_runs(text, getattr(file, "name", "<stdin>"), store, zone, date_order)
    for note in imported.notes:
        print_line(note, err=True)
    merged = imported.merge_result
    summary_parts = [f"{merged.added_count:,} added"]
    if merged.completed_count:
        summary_parts.append(f"{merged.completed_count:,} completed")
    if duplicate_count := merged.row_count - merged.added_count - merged.completed_count:
        summary_parts.append(f"{duplicate_count:,} already in the store")
    counts_text = (
        f"{format_count(merged.row_count, 'run')} of {format_count(merged.job_count, 'job')}"
    )
    print_line(f"Read {counts_text} into {store}: {', '.join(summary_parts)}.")


class _ProgressReader(io.RawIOBase):
    """A reader that passes the size of each read to `report_progress`; 0 means end of file."""

    def __init__(self, file: BinaryIO, report_progress: Callable[[int], None]) -> None:
        self._file = file
        self._report_progress = report_progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._file.read(len(view))
        view[: len(data)] = data
        self._report_progress(len(data))
        return len(data)


@contextmanager
def _track_progress(file: BinaryIO) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    size = os.fstat(file.fileno()).st_size if file.seekable() else None
    with Progress(console=Console(stderr=True), transient=True) as progress:
        read_task = progress.add_task("Reading", total=size)
        save_task = progress.add_task("Saving", total=None, visible=False)

        def report_progress(byte_count: int) -> None:
            progress.advance(read_task, byte_count)
            if not byte_count:
                progress.update(save_task, visible=True)

        yield report_progress
