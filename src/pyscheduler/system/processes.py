"""Process identifiers that let any user on the host check later whether the processes exited.

The format is `BOOT NAMESPACES PID:START PID:START`, with `-` for an unavailable value. PIDs are
reused, but never with the same start time in the same boot. The prefix `g` or `s` on a PID denotes
the process group or session that the process leads. A final `@NAME` is the supervisor's liveness
lock.
"""

import os

type _ProcessId = tuple[str, int, str]  # (kind, pid, start time)

_UNKNOWN = "-"
_GROUP, _SESSION = "g", "s"
_LOCK_PREFIX = " @"
_STATE_INDEX, _PARENT_INDEX, _THREAD_COUNT_INDEX, _START_TIME_INDEX = 0, 1, 17, 19
_STAT_INDEX_BY_KIND = {_GROUP: 2, _SESSION: 3}


def get_hostname() -> str:
    return os.uname().nodename


def format_process_ids(*pids: int, group: int | None = None, session: int | None = None) -> str:
    """Return the value for the `processes` column. The processes must not have been reaped."""
    process_ids = [*(("", pid) for pid in pids), (_GROUP, group), (_SESSION, session)]
    names = (
        f"{kind}{pid}:{status[0] if (status := _read_process_status(pid)) else _UNKNOWN}"
        for kind, pid in process_ids
        if pid
    )
    return " ".join((_read_boot_id(), _read_namespaces(), *names))


def add_lock_name(processes: str, lock_name: str | None) -> str:
    return f"{processes}{_LOCK_PREFIX}{lock_name}" if lock_name else processes


def find_lock_name(processes: str | None) -> str | None:
    lock_name = (processes or "").partition(_LOCK_PREFIX)[2]
    return lock_name if lock_name.isalnum() else None


def has_verifiable_identity(processes: str | None) -> bool:
    """Return whether this process can tell `processes` from later ones with the same PIDs."""
    process_ids = _get_local_process_ids(processes)
    # A start time is unknown if /proc is missing, or if the process had already been reaped.
    return has_own_proc() and any(start_time != _UNKNOWN for _, _, start_time in process_ids)


def have_processes_exited(host: str | None, processes: str | None) -> bool:
    """Return True only if all of `processes` have provably exited."""
    if not (parsed := _parse_process_ids(processes)):
        return False
    boot_id, namespaces, process_ids = parsed
    current_boot_id = _read_boot_id()
    # A boot id identifies the machine even if it has been renamed.
    if host != get_hostname() and (boot_id != current_boot_id or boot_id == _UNKNOWN):
        return False
    if boot_id != current_boot_id and _UNKNOWN not in (boot_id, current_boot_id):
        return True
    return namespaces == _read_namespaces() and not any(
        _has_live_process(*process_id) for process_id in process_ids
    )


def has_live_supervisor(processes: str | None) -> bool:
    """Return whether a process that records the result may be alive. The command is listed last."""
    process_ids = _get_local_process_ids(processes)
    return not process_ids or not all(
        _has_exited(*process_id[1:]) for process_id in process_ids[:-1] or process_ids
    )


def list_command_pids(processes: str | None) -> list[int]:
    """Return the live PIDs of the last item of `processes`, including its descendants."""
    if not (process_ids := _get_local_process_ids(processes)):
        return []
    kind, pid, start_time = process_ids[-1]
    if kind and _is_pid_reused(pid, start_time):
        return []
    if kind:
        return list_group_pids(pid, kind)
    live_pids = [] if _has_exited(pid, start_time) else [pid]
    process_table = _read_process_table()
    for parent in live_pids:
        live_pids += [
            child for child, fields in process_table.items() if fields[_PARENT_INDEX] == str(parent)
        ]
    return live_pids


def list_group_pids(leader_pid: int, kind: str = _GROUP) -> list[int]:
    """Return the live PIDs of a process group or session, or `[-leader_pid]` without /proc."""
    if process_table := _read_process_table():
        field_index = _STAT_INDEX_BY_KIND[kind]
        live_pids = [
            pid for pid, fields in process_table.items() if fields[field_index] == str(leader_pid)
        ]
        if live_pids:
            return live_pids
    try:
        os.killpg(leader_pid, 0)
    except OSError as error:
        return [] if isinstance(error, ProcessLookupError) else [-leader_pid]
    return [] if process_table else [-leader_pid]  # /proc listed none, so only zombies remain


def _parse_process_ids(processes: str | None) -> tuple[str, str, list[_ProcessId]] | None:
    try:
        boot_id, namespaces, *names = (processes or "").partition(_LOCK_PREFIX)[0].split()
        pairs = [name.split(":") for name in names]
        process_ids = [
            (
                name[0] if name[0] in _STAT_INDEX_BY_KIND else "",
                int(name.lstrip(_GROUP + _SESSION)),
                start_time,
            )
            for name, start_time in pairs
        ]
    except ValueError, IndexError:
        return None
    is_valid = process_ids and all(0 < pid < 2**31 for _, pid, _ in process_ids)
    return (boot_id, namespaces, process_ids) if is_valid else None


def _get_local_process_ids(processes: str | None) -> list[_ProcessId]:
    parsed = _parse_process_ids(processes)
    return parsed[2] if parsed and parsed[:2] == (_read_boot_id(), _read_namespaces()) else []


def _has_live_process(kind: str, pid: int, start_time: str) -> bool:
    if not _has_exited(pid, start_time):
        return True
    # A PID is not reused while a process group or session has it as its id.
    return bool(kind and not _is_pid_reused(pid, start_time) and list_group_pids(pid, kind))


def _is_pid_reused(pid: int, start_time: str) -> bool:
    status = _read_process_status(pid)
    return status is not None and start_time not in (status[0], _UNKNOWN)


def _has_exited(pid: int, start_time: str) -> bool:
    if status := _read_process_status(pid):
        actual_start_time, is_zombie = status
        return is_zombie or start_time not in (actual_start_time, _UNKNOWN)
    # /proc is missing, or its `hidepid` option hides other users' processes.
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _read_process_status(pid: int) -> tuple[str, bool] | None:
    """Return `(start_time, is_zombie)` of `pid`. The time is in clock ticks since boot."""
    fields = _read_stat_fields(pid) if has_own_proc() else None
    return (fields[_START_TIME_INDEX], _is_zombie(fields)) if fields else None


def _read_process_table() -> dict[int, list[str]]:
    """Return the stat fields of every visible live process, by PID."""
    pids = map(int, filter(str.isdecimal, os.listdir("/proc"))) if has_own_proc() else ()
    return {
        pid: fields for pid in pids if (fields := _read_stat_fields(pid)) and not _is_zombie(fields)
    }


def has_own_proc() -> bool:
    """Return whether /proc is mounted for this process's PID namespace."""
    return _read_symlink("/proc/self") == str(os.getpid())


def _read_stat_fields(pid: int) -> list[str] | None:
    """Return the proc_pid_stat(5) fields after `comm`, which may contain spaces and brackets."""
    fields = _read_proc_file(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return fields if len(fields) > _START_TIME_INDEX else None


def _is_zombie(fields: list[str]) -> bool:
    # A process whose main thread has exited shows as a zombie while its other threads run.
    return fields[_STATE_INDEX] in "ZX" and int(fields[_THREAD_COUNT_INDEX]) <= 1


def _read_boot_id() -> str:
    return _read_proc_file("/proc/sys/kernel/random/boot_id").strip() or _UNKNOWN


def _read_namespaces() -> str:
    """Return the PID and time namespaces, within which PIDs and start times are valid."""
    return _read_symlink("/proc/self/ns/pid") + _read_symlink("/proc/self/ns/time") or _UNKNOWN


def _read_proc_file(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _read_symlink(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
