"""Selection of the config and the store that a command uses."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.config import load_config
from pyscheduler.config.paths import compute_config_fingerprint, find_config, find_store
from pyscheduler.runner.synced_config import load_synced_jobs
from pyscheduler.schedule.model.config import Config
from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.lost_runs import find_lost_runs
from pyscheduler.store.read_connection import open_for_reading, read_transaction
from pyscheduler.store.snapshots.job_cache import read_job_index
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot


class Workspace:
    notice = ""  # a message for the user about the last config read

    def __init__(self, config: str | None = None, store: str | None = None) -> None:
        self._config_option = config
        self._store_option = store

    @classmethod
    def from_config(cls, config: Config, store: Path) -> Workspace:
        """Return a workspace for a `config` that is already loaded."""
        workspace = cls(str(config.path) if config.path else None, str(store))
        workspace.config = config
        return workspace

    @property
    def config_path(self) -> Path | None:
        return find_config(self._config_option)

    @cached_property
    def config(self) -> Config:
        """The config, with the jobs that its sources have synced."""
        config = self.read_config()
        return load_synced_jobs(config, self.store_path) if config.sources else config

    def refresh_synced_jobs(self) -> None:
        self.config = load_synced_jobs(self.config, self.store_path)

    @property
    def sync_arguments(self) -> list[str]:
        """The options that select this workspace for `pysched sync`."""
        return [f"--config={self.config_path}", f"--store={self.store_path}"]

    @property
    def store_path(self) -> Path:
        if self._store_option:
            return Path(self._store_option).absolute()
        return find_store(self._config_option)

    def read_config(self, current_path: Path | None = None) -> Config:
        """Read the config from disk, or return an empty one if there is no file.

        `current_path` prevents a switch to another config while an editor is replacing the file.
        """
        path = current_path or self.config_path
        return load_config(path) if path else Config()

    @contextmanager
    def open_forecaster(self, now: float | None = None) -> Iterator[StoreForecaster]:
        """Yield a forecaster at `now` (default: the current time).

        A missing store reads as empty.
        """
        config, path = self.config, self.store_path
        with closing(open_for_reading(path)) as reader:
            with translate_store_errors(path):
                lost_runs = find_lost_runs(reader, path)
            with read_transaction(reader):
                job_index = read_job_index(reader, lost_runs)
                snapshot = StoreSnapshot(reader, job_index, time.time() if now is None else now)
                yield StoreForecaster(config, snapshot)

    def read_fingerprint(self, patterns: tuple[str, ...]) -> list[object]:
        """Return a value that changes when a config file is edited, added, replaced or removed."""
        return [self.config_path, *compute_config_fingerprint(patterns)]
