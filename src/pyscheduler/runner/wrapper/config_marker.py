"""Records a config's jobs once for each edit, because loading the config is slow."""

import os
import time
from contextlib import suppress
from zlib import crc32

from pyscheduler.config.lookup import compute_config_fingerprint
from pyscheduler.store.files import StrPath, create_file, get_sidecar_path
from pyscheduler.store.write_connection import open_for_writing, write_transaction

_LOCK_TIMEOUT_SECONDS = 1


def record_jobs_if_changed(config_path: StrPath, store: StrPath) -> None:
    """Write `known_jobs`, unless a marker beside `store` matches the config's files.

    The marker holds their fingerprint and then their glob patterns, separated by NUL.
    """
    absolute_path = os.path.abspath(config_path)
    marker_path = get_sidecar_path(store, f"config-{crc32(os.fsencode(absolute_path)):08x}")
    with suppress(FileNotFoundError), open(marker_path, "rb") as file:
        marker = file.read()
        if marker == _build_marker(tuple(os.fsdecode(marker).split("\0")[1:])):
            return
    import glob

    from pyscheduler.config import ConfigError, load_config
    from pyscheduler.store.tables.known_jobs import write_known_jobs

    try:
        config = load_config(absolute_path)
    except ConfigError as error:
        marker = _build_marker(error.patterns or (glob.escape(absolute_path),))
    else:
        marker = _build_marker(config.patterns)
        with (
            open_for_writing(store, _LOCK_TIMEOUT_SECONDS) as connection,
            write_transaction(connection),
        ):
            write_known_jobs(connection, config, time.time(), is_watching=False)
    with suppress(FileExistsError):
        os.close(create_file(store, marker_path))
    with open(marker_path, "wb") as file:
        file.write(marker)


def _build_marker(patterns: tuple[str, ...]) -> bytes:
    return os.fsencode("\0".join((repr(compute_config_fingerprint(patterns)), *patterns)))
