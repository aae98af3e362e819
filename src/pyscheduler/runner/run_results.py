"""Start and finish records of a run."""

import signal
import sys
from collections.abc import Collection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from resource import struct_rusage

    from pyscheduler.store.tables.run_records import RunRecord


# The exit statuses that a shell uses.
EXIT_CANNOT_EXECUTE, EXIT_NOT_FOUND = 126, 127

_RSS_TOLERANCE_KIBIBYTES = 1024  # the kernel's counters are approximate

# These signals record the run as `killed`; any other records it as `failed`.
_TERMINATION_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGKILL,
    signal.SIGTERM,
)


def build_start_record(
    *, token: str, job: str, started_at: float, source: str, host: str, processes: str, log: str
) -> RunRecord:
    """Return the record of a run that is in progress."""
    return {
        "token": token,
        "job": job,
        "state": "running",
        "started_at": started_at,
        "finished_at": None,
        "exit_code": None,
        "reason": None,
        "source": source,
        "host": host,
        "processes": processes,
        "log": log,
        "cpu_seconds": None,
        "peak_memory": None,
    }


def build_finish_record(
    start_record: RunRecord,
    finished_at: float,
    status: int,
    reason: str | None,
    success_exit_codes: Collection[int] = (),
) -> RunRecord:
    """Return a copy of `start_record` with the result filled in.

    `status` is an exit status or a negated signal number. A signal is stored as 128 plus its
    number, as in a shell, and `success_exit_codes` lists it in that form too.
    """
    record = start_record.copy()
    record["finished_at"] = max(round(finished_at, 3), start_record["started_at"])
    record["state"] = (
        "success" if status == 0 else "killed" if -status in _TERMINATION_SIGNALS else "failed"
    )
    record["exit_code"] = status if status >= 0 else 128 - status
    if record["exit_code"] in success_exit_codes:
        record["state"] = "success"
    record["reason"] = reason if status >= 0 else f"ended by {_get_signal_name(-status)}"
    return record


def add_resource_usage(record: RunRecord, usage: struct_rusage) -> None:
    """Set the CPU time and the peak memory of `record` from `usage`, a result of `wait4`."""
    record["cpu_seconds"] = round(usage.ru_utime + usage.ru_stime, 3)
    if sys.platform == "darwin":
        record["peak_memory"] = usage.ru_maxrss
    # On Linux a child's peak starts at its parent's size, so a smaller peak is not measurable.
    elif usage.ru_maxrss > _read_own_peak_kibibytes() + _RSS_TOLERANCE_KIBIBYTES:
        record["peak_memory"] = usage.ru_maxrss * 1024


def _read_own_peak_kibibytes() -> float:
    """Return VmHWM. Unlike `getrusage`, it excludes the size of this process's own parent."""
    try:
        with open("/proc/self/status", "rb") as file:
            return int(file.read().partition(b"VmHWM:")[2].split()[0])
    except OSError, IndexError:
        return float("inf")


def _get_signal_name(signal_number: int) -> str:
    if signal_number in signal.Signals:
        return signal.Signals(signal_number).name
    return f"signal {signal_number}"
