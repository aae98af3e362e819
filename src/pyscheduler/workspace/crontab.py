"""A workspace that reads a crontab instead of a config, and needs no setup."""

import glob
from dataclasses import replace
from pathlib import Path

from pyscheduler.config.local_timezone import get_machine_timezone
from pyscheduler.config.paths import get_default_store_path
from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.jobs import build_crontab_config
from pyscheduler.importers.files import read_file
from pyscheduler.importers.results import ImportResult, sort_diagnostics
from pyscheduler.schedule.model.config import Config
from pyscheduler.text import format_name_list
from pyscheduler.workspace.workspace import Workspace


class CrontabFileWorkspace(Workspace):
    def __init__(self, file: Path, store: str | None = None) -> None:
        super().__init__(store=store)
        self._crontab_path = file

    @property
    def config_path(self) -> Path | None:
        return None

    @property
    def store_path(self) -> Path:
        """The `--store` path, or else the store that the crontab's wrapped lines write to."""
        if self._store_option:
            return super().store_path
        return self.config.store or get_default_store_path()

    def read_config(self, current_path: Path | None = None) -> Config:
        path, host = self._crontab_path, CronHost.from_local_machine(get_machine_timezone())
        config, import_result = build_crontab_config(read_file(path), str(path), host)
        self.notice = f"Showing {path.name}{_format_import_notice(import_result)}"
        return replace(config, patterns=(glob.escape(str(path)),))


def _format_import_notice(import_result: ImportResult) -> str:
    skipped, notes = sort_diagnostics(import_result.rejected), sort_diagnostics(import_result.notes)
    if len(skipped) == 1:
        return f", without line {skipped[0].line}: {skipped[0].reason}"
    if skipped:
        line_numbers = format_name_list([str(diagnostic.line) for diagnostic in skipped], 8)
        return f", without lines {line_numbers}. `pysched import crontab` lists the reasons."
    if len(notes) == 1:
        return f"; {f'line {notes[0].line}' if notes[0].line else 'note'}: {notes[0].reason}"
    if notes:
        return f". `pysched import crontab` reports {len(notes)} notes."
    return ". `pysched import crontab` converts it to a config."
