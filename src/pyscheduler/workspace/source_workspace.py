"""Workspaces that read sources named on the command line, with no config."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from pyscheduler.config.local_timezone import get_local_timezone
from pyscheduler.config.paths import (
    find_config,
    find_store,
    get_default_store_path,
    get_user_directory,
)
from pyscheduler.config.sections.sources import parse_source_options
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.workspace.workspace import Workspace


class SourceWorkspace(Workspace):
    """The sources of `--source`. The default store is a private one in the cache directory."""

    def __init__(self, source_options: Sequence[str], store: str | None = None) -> None:
        super().__init__(store=store)
        self._source_options = sorted(set(source_options))
        self._sources = parse_source_options(source_options)

    @property
    def config_path(self) -> Path | None:
        return None

    @property
    def store_path(self) -> Path:
        if self._store_option:
            return super().store_path
        # Each set of sources has its own store, so that no other source's runs appear.
        digest = hashlib.sha256(repr(self._source_options).encode(errors="replace")).hexdigest()
        return get_user_directory("cache") / "sources" / digest[:16] / "runs.db"

    @property
    def sync_arguments(self) -> list[str]:
        sources = [f"--source={text}" for text in self._source_options]
        return [*sources, f"--store={self.store_path}"]

    def read_config(self, current_path: Path | None = None) -> Config:
        return Config(zone=get_local_timezone(), sources=self._sources)


class LocalSystemWorkspace(SourceWorkspace):
    """The `system` source beside the user's own runs, until a config file exists."""

    def __init__(self) -> None:
        from pyscheduler.importers.crontab.cron_host import CronHost
        from pyscheduler.importers.crontab.jobs import build_crontab_config
        from pyscheduler.importers.host import read_user_crontab

        host = CronHost.from_local_machine(UTC_ZONE)
        crontab_config, _ = build_crontab_config(read_user_crontab() or "", "crontab", host)
        # Wrapped lines may record to another store than the default.
        super().__init__(["system"], str(crontab_config.store or get_default_store_path()))

    @property
    def config_path(self) -> Path | None:
        return find_config()

    @property
    def store_path(self) -> Path:
        return find_store() if self.config_path else super().store_path

    @property
    def sync_arguments(self) -> list[str]:
        return Workspace().sync_arguments if self.config_path else super().sync_arguments

    def read_config(self, current_path: Path | None = None) -> Config:
        if current_path or self.config_path:
            return Workspace.read_config(self, current_path)
        return super().read_config()
