"""A sync in the foreground, with a progress line on a terminal."""

import shutil
import sys
import threading
from collections.abc import Sequence

import click

from pyscheduler.cli.output import print_line
from pyscheduler.sources.synchronizer import SyncResult, sync_sources
from pyscheduler.text import format_count, format_name_list
from pyscheduler.workspace.workspace import Workspace


class _ProgressLine:
    """One line on stderr that names the unfinished sources. Safe on any thread."""

    def __init__(self, source_names: Sequence[str]) -> None:
        self._run_counts = dict.fromkeys(source_names, 0)
        self._lock = threading.Lock()
        self._draw_line()

    def update_source(self, progress: SyncResult) -> None:
        with self._lock:
            if progress.status.name in self._run_counts:
                self._run_counts[progress.status.name] = progress.changed_run_count
                self._draw_line()

    def remove_sources(self, *source_names: str) -> None:
        with self._lock:
            for name in source_names:
                self._run_counts.pop(name, None)
            self._draw_line()

    def _draw_line(self) -> None:
        if not sys.stderr.isatty():
            return
        names, run_count = list(self._run_counts), sum(self._run_counts.values())
        text = f"Syncing {format_name_list(names)}: {format_count(run_count, 'run')}"
        width = shutil.get_terminal_size().columns - 1
        click.echo(f"\r\x1b[K{text[:width] if names else ''}", err=True, nl=False)


def sync_with_progress(workspace: Workspace, source_names: Sequence[str]) -> list[SyncResult]:
    """Sync `source_names`, and return their results in the same order."""
    config, store_path = workspace.config, workspace.store_path
    line = _ProgressLine(source_names)
    results = {}
    try:
        for result in sync_sources(config, source_names, store_path, line.update_source):
            results[result.status.name] = result
            line.remove_sources(result.status.name)
    finally:
        line.remove_sources(*source_names)
    workspace.refresh_synced_jobs()
    return [results[name] for name in source_names]


def sync_and_warn(workspace: Workspace) -> None:
    """Sync every source, and print failures to stderr: the command's output is then incomplete."""
    for result in sync_with_progress(workspace, list(workspace.config.sources)):
        if result.status.error:
            print_line(f"source {result.status.name} is down: {result.status.error}", err=True)
