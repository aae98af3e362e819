"""Describe a host's jobs for the synchronizer, with what the logs can and cannot show of them."""

from collections.abc import Sequence
from typing import NamedTuple

from pyscheduler.sources.host.facts import HostFacts
from pyscheduler.sources.host.files import FileInfo
from pyscheduler.sources.host.inventory.host_job import HostJob
from pyscheduler.sources.host.inventory.loader import Inventory
from pyscheduler.sources.host.log_reader import LogState
from pyscheduler.sources.host.logs import syslog
from pyscheduler.sources.host.logs.cron_runs import is_outcome_logged
from pyscheduler.sources.records import SyncedJob

_WRAP_ADVICE = "wrap the line with `pysched import crontab --wrap`"
_DEBIAN_OUTCOME_NOTE = (
    'cron logs no exit statuses. To get them, set EXTRA_OPTS="-L 15" in /etc/default/cron and '
    f"restart cron, or {_WRAP_ADVICE}."
)
_OUTCOME_NOTE = f"This cron logs no exit statuses. To get them, {_WRAP_ADVICE}."
_USER_SERVICE_NOTE = "A user's service manager logs no success of this service. Set Type=oneshot."


class LogAccess(NamedTuple):
    """Why the runs of each kind of job cannot be read; empty if they can."""

    cron_reason: str
    timer_reason: str
    warnings: list[str]


def assess_log_access(
    facts: HostFacts,
    log_files: Sequence[FileInfo],
    journal_error: str,
    is_cron_silent: bool,
) -> LogAccess:
    """A log that exists but cannot be read is a warning; a host with no log has only reasons."""
    user, warning, timer_reason = facts.user or "this user", "", ""
    if journal_error:
        warning = timer_reason = f"journalctl failed: {journal_error}"
    elif facts.can_read_journal:
        pass
    elif facts.is_journal_denied:
        timer_reason = f"{user} may not read the journal"
        warning = f"{timer_reason}; join the group systemd-journal or adm, and log in again"
    elif facts.has_journal and not facts.has_journalctl:
        warning = timer_reason = "the journal cannot be read, because journalctl is not installed"
    else:
        timer_reason = "the host has no journal"
    if not timer_reason or syslog.select_cron_log(log_files):
        cron_reason = "cron has logged nothing on this host" if is_cron_silent else ""
        return LogAccess(cron_reason, timer_reason, [warning] if warning else [])
    cron_reason = timer_reason if warning else "the host has no journal and no syslog file"
    denied_paths = [file.path for file in log_files if file.path in syslog.CRON_LOGS]
    if denied_paths and not warning:
        cron_reason = f"{user} may not read {denied_paths[0]}"
        warning = f"{cron_reason}; join the group adm and log in again, or read it as root"
    return LogAccess(cron_reason, timer_reason, [warning] if warning else [])


def list_synced_jobs(
    inventory: Inventory, facts: HostFacts, state: LogState, access: LogAccess
) -> list[SyncedJob]:
    return [
        _build_synced_job(job, inventory, facts, state, access) for job in inventory.jobs.values()
    ]


def _build_synced_job(
    job: HostJob, inventory: Inventory, facts: HostFacts, state: LogState, access: LogAccess
) -> SyncedJob:
    imported_job, uid = job.imported_job, job.reference.manager_uid
    outcome_note, next_start = "", None
    if imported_job.unit:
        is_own = uid is not None and uid == facts.uid
        log_reason = "" if is_own and facts.has_journal else access.timer_reason
        if uid is not None and not inventory.units[uid, imported_job.unit].is_oneshot:
            outcome_note = _USER_SERVICE_NOTE
        manager = "system" if uid is None else "user" if is_own else ""
        elapses = map(facts.active_timers.get(manager, {}).get, imported_job.timers)
        next_start = min(filter(None, elapses), default=None)
    else:
        log_reason = access.cron_reason
        if not imported_job.anacron_id and not _does_cron_log_outcomes(inventory, state):
            is_debian = inventory.cron_jobs.host.dialect == "debian" or state.cron.is_debian
            outcome_note = _DEBIAN_OUTCOME_NOTE if is_debian else _OUTCOME_NOTE
    reason = job.unmonitored_reason or log_reason
    if imported_job.is_wrapped:
        reason = outcome_note = ""
    settings = job.build_settings(inventory.zone) | ({"monitor": False} if reason else {})
    note = f"Not monitored: {reason}." if reason else outcome_note
    return SyncedJob(
        job.name,
        settings,
        imported_job.location,
        notes=tuple(filter(None, [note, *job.notes])),
        logs_outcome=not outcome_note,
        hold_reason=job.hold_reason,
        next_start=next_start,
        reference=job.reference.to_text(),
    )


def _does_cron_log_outcomes(inventory: Inventory, state: LogState) -> bool:
    if state.cron.logs_outcome is None:
        return is_outcome_logged(inventory.cron_log_level)
    return state.cron.logs_outcome
