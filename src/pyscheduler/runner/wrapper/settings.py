"""The settings of `pysched exec`. It reads single config keys, because the rest may be invalid."""

import os
import time
from contextlib import suppress

from pyscheduler.errors import PyschedError
from pyscheduler.store.files import StrPath, create_file, get_sidecar_path

_PRUNE_INTERVAL_SECONDS = 600
_PRUNE_TIMEOUT_SECONDS = 1


class ExecSettings:
    def __init__(self, config_option: str | None, store_option: str | None) -> None:
        self._config_option, self._store_option = config_option, store_option

    def find_store(self) -> StrPath:
        if self._store_option:
            return self._store_option
        from pyscheduler.config import lookup

        return lookup.find_store_name(self._config_option)

    def read_max_log_size(self) -> int | None:
        if not (text := self._read_config_key("max_log_size")):
            return None
        from pyscheduler.config.sizes import parse_log_size

        with suppress(PyschedError):
            return parse_log_size(text)
        return None

    def read_success_exit_codes(self, job: str) -> tuple[int, ...]:
        """Load the whole config, which is slow, so call this only after a non-zero exit status."""
        with suppress(Exception):  # The run is recorded even if the config is invalid.
            if config_path := self._find_config():
                from pyscheduler.config import load_config

                return load_config(config_path).get_job(job).success_exit_codes
        return ()

    def record_known_jobs(self) -> None:
        """Record the config's jobs if its files have changed, so that silent ones are noticed."""
        if config_path := self._find_config():
            from pyscheduler.runner.wrapper.config_marker import record_jobs_if_changed

            record_jobs_if_changed(config_path, self.find_store())

    def prune_store_if_due(self) -> None:
        """Apply the config's `keep`. Loading the whole config is slow, so this is rate-limited."""
        if not (keep_text := self._read_config_key("keep")):
            return
        store, now = self.find_store(), time.time()
        marker_path = get_sidecar_path(store, "pruned")
        with suppress(FileNotFoundError):
            if 0 <= now - os.stat(marker_path).st_mtime < _PRUNE_INTERVAL_SECONDS:
                return
        from pyscheduler.schedule.timeutils.durations import parse_duration
        from pyscheduler.store.tables.run_starts import find_latest_start
        from pyscheduler.store.write_connection import open_for_writing

        with open_for_writing(store) as connection:
            if find_latest_start(connection, now - parse_duration(keep_text)) is None:
                return
            with suppress(FileExistsError):
                os.close(create_file(store, marker_path))
            os.utime(marker_path)
            from pyscheduler.config import load_config
            from pyscheduler.runner.retention import prune_expired_runs

            config = load_config(self._find_config() or "")
            if prune_expired_runs(connection, store, config, now, _PRUNE_TIMEOUT_SECONDS):
                os.unlink(marker_path)

    def _find_config(self) -> StrPath | None:
        """A config that is found only by its location says nothing about a store in `--store`."""
        if self._store_option and not (self._config_option or os.environ.get("PYSCHED_CONFIG")):
            return None
        from pyscheduler.config import lookup

        return lookup.find_config_name(self._config_option)

    def _read_config_key(self, key: str) -> str | None:
        if not (config_path := self._find_config()):
            return None
        from pyscheduler.config import lookup

        return lookup.read_top_level_key(config_path, key)
