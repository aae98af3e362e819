"""Record a run on a background thread, so that store errors never delay the command."""

import threading
from contextlib import suppress

from pyscheduler.errors import PyschedError, StoreError, StoreLocked
from pyscheduler.runner.wrapper.settings import ExecSettings
from pyscheduler.store.files import StrPath
from pyscheduler.store.liveness_locks import (
    LivenessLock,
    acquire_liveness_lock,
    remove_released_locks,
)
from pyscheduler.store.logs import LogWriter, remove_log
from pyscheduler.store.lost_runs import find_lost_runs, mark_runs_lost
from pyscheduler.store.spool import spool_record, transaction_with_spool_flush
from pyscheduler.store.tables.run_records import RunRecord, save_record
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.system.processes import add_lock_name

# Output is buffered until the store path is resolved. A full buffer blocks the writer for up to
# `_BUFFER_TIMEOUT_SECONDS`, and then the log is discarded.
_MAX_BUFFER_BYTES = 4 * 2**20
_BUFFER_TIMEOUT_SECONDS = 2
# Covers hangs that no lock timeout does, such as a config or store on an unresponsive file server.
_FINISH_TIMEOUT_SECONDS = 60


class RunRecorder:
    def __init__(self, settings: ExecSettings, start_record: RunRecord) -> None:
        self._settings = settings
        self._record = start_record
        self._finished_event = threading.Event()
        self._is_persisted = False
        self._lock: LivenessLock | None = None
        self._error_message: str | None = None
        self.log = _BufferedLog()
        self._thread = threading.Thread(target=self._record_run, daemon=True)
        try:
            self._thread.start()
        except RuntimeError as error:  # The thread limit is reached.
            self._abort_recording(error)

    def record_result(self, record: RunRecord) -> str | None:
        """Wait for `record` to be stored. Return an error message, or None on success."""
        self._record = record
        self._finished_event.set()
        if self._thread.is_alive():
            self._thread.join(_FINISH_TIMEOUT_SECONDS)
        if self._thread.is_alive():
            return (
                f"this run was not recorded: the store timed out after {_FINISH_TIMEOUT_SECONDS}s"
            )
        return self._error_message or self.log.error_message

    def _record_run(self) -> None:
        try:
            store = self._settings.find_store()
            self.log.open(store, self._record["log"], self._settings.read_max_log_size())
            # A short command has already finished, and then one write is enough.
            if self._write_record(store)["finished_at"] is None:
                self._finished_event.wait()
                self._write_record(store)
            if self._lock:
                self._lock.remove_file()
            if not self._is_persisted:
                self.log.close()
                with suppress(StoreError):
                    remove_log(store, self._record["log"])
        except Exception as error:  # Any failure only prints one line on stderr.
            self._abort_recording(error)

    def _abort_recording(self, error: Exception) -> None:
        self.log.close()
        self._error_message = f"this run was not recorded: {error}"

    def _write_record(self, store: StrPath) -> RunRecord:
        """Store and return the record that is current once the write lock is acquired."""
        try:
            with open_for_writing(store) as connection:
                lost_runs = find_lost_runs(connection, store, self._record["job"])
                with transaction_with_spool_flush(connection, store):
                    mark_runs_lost(connection, lost_runs)
                    save_record(connection, record := self._build_current_record(store))
                if lost_runs:
                    remove_released_locks(store)
        except StoreLocked as error:
            return self._spool_record(store, error)
        except PyschedError as error:
            subject = "the result of this run" if self._is_persisted else "this run"
            self._error_message = f"{subject} was not recorded: {error}"
            return self._record
        self._is_persisted, self._error_message = True, None
        return record

    def _build_current_record(self, store: StrPath) -> RunRecord:
        """Return the latest record. That of a run in progress names the lock of this process."""
        record = self._record.copy()
        if record["finished_at"] is None:
            self._lock = lock = self._lock or acquire_liveness_lock(store)
            record["processes"] = add_lock_name(record["processes"], lock.name if lock else None)
        return record

    def _spool_record(self, store: StrPath, lock_error: StoreLocked) -> RunRecord:
        from pyscheduler.store.spool_flusher import start_spool_flusher

        try:
            spool_record(store, record := self._build_current_record(store))
        except StoreError as error:
            self._error_message = f"this run was not recorded: {lock_error}, and {error}"
        else:
            start_spool_flusher(store)
            self._is_persisted = True
            self._error_message = (
                f"{lock_error}; this run will be recorded when the lock is released"
            )
        return record


class _BufferedLog:
    """A thread-safe log that buffers output until `open` is called, and never raises."""

    def __init__(self) -> None:
        self.error_message: str | None = None
        self._condition = threading.Condition()
        self._buffer: bytearray | None = bytearray()
        self._writer: LogWriter | None = None

    def open(self, store: StrPath, name: str, max_size: int | None) -> None:
        with self._condition:
            buffer, self._buffer = self._buffer, None
            self._condition.notify_all()
            if buffer is not None:
                self._writer = LogWriter(store, name, max_size)
                self._write_to_file(bytes(buffer))

    def write(self, data: bytes) -> None:
        with self._condition:
            if self._buffer is None:
                self._write_to_file(data)
                return
            self._buffer += data
            if not self._condition.wait_for(self._has_capacity, _BUFFER_TIMEOUT_SECONDS):
                self.error_message = "the log was discarded: timed out locating the store"
                self._close_writer()

    def close(self) -> None:
        with self._condition:
            self._close_writer()

    def _has_capacity(self) -> bool:
        return len(self._buffer or b"") < _MAX_BUFFER_BYTES

    def _write_to_file(self, data: bytes) -> None:
        try:
            if self._writer:
                self._writer.write(data)
        except StoreError as error:
            self.error_message = str(error)
            self._close_writer()

    def _close_writer(self) -> None:
        writer, self._writer, self._buffer = self._writer, None, None
        if writer:
            with suppress(StoreError):
                writer.close()
