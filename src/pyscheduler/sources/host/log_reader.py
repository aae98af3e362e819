"""Read the runs that a host has logged since the previous sync."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

from msgspec import Struct, field

from pyscheduler.sources.host.facts import HostFacts
from pyscheduler.sources.host.logs import journal, syslog
from pyscheduler.sources.host.logs.cron_runs import IDENTIFIERS, CronRunTracker, CronState
from pyscheduler.sources.host.logs.journal import JournalEntry
from pyscheduler.sources.host.logs.unit_runs import UnitRunTracker, UnitState
from pyscheduler.sources.host.shell import Shell

# A first sync reports the runs in this many of the newest entries before it reads the rest.
RECENT_ENTRY_COUNT = 3000
_ENTRIES_PER_STEP = 2500
_BACKFILL = "backfill"  # the `cron_log` between the files and the journal that continues them


class LogState(Struct):
    """The part of the sync cursor that belongs to the logs."""

    history_start: float
    cron: CronState = field(default_factory=CronState)
    units: UnitState = field(default_factory=UnitState)
    journal_cursor: str | None = None
    journal_time: float | None = None  # of the cursor's entry, or else of the latest query
    journal_start: float | None = None  # the journal is complete from this time
    boot_id: str = ""
    could_read_journal: bool = False
    cron_log: str = ""  # `journal` or a file: where cron's latest message was found
    cron_log_start: float | None = None
    file_positions: dict[str, syslog.LogPosition] = {}
    # Why the previous sync could not read the runs of cron and of timers; empty if it could.
    cron_reason: str = ""
    timer_reason: str = ""


class LogReader:
    """Feeds the logs to the trackers. Each `iter_` method yields when `state` can be committed."""

    def __init__(
        self,
        shell: Shell,
        root: str,
        facts: HostFacts,
        state: LogState,
        cron_tracker: CronRunTracker,
        unit_tracker: UnitRunTracker,
    ) -> None:
        self._shell, self._root, self._facts, self._state = shell, root, facts, state
        self._cron_tracker, self._unit_tracker = cron_tracker, unit_tracker

    def read_recent_entries(self, matches: Sequence[str]) -> tuple[list[JournalEntry], bool]:
        """Return the newest entries, oldest first, and whether they are the whole history."""
        arguments = ["--reverse", f"--lines={RECENT_ENTRY_COUNT}", *matches]
        blocks = journal.iter_entry_blocks(self._shell, self._root, arguments)
        entries = [entry for block in blocks for entry in block]
        entries = [entry for entry in reversed(entries) if entry.time >= self._state.history_start]
        return entries, len(entries) < RECENT_ENTRY_COUNT

    def iter_new_entries(self, matches: Sequence[str]) -> Iterator[JournalEntry]:
        state = self._state
        start_time = state.journal_time or state.history_start
        if cursor := state.journal_cursor:
            # --after-cursor can skip an unread entry once the cursor's own has been deleted.
            position = f"--cursor={cursor}"
        else:
            position = f"--since=@{int(start_time)}"
        is_continuous = not cursor
        for block in journal.iter_entry_blocks(self._shell, self._root, [position, *matches]):
            if not is_continuous and block and block[0].cursor == cursor:
                is_continuous = True
                del block[0]
            yield from block if cursor else (entry for entry in block if entry.time > start_time)
        if not is_continuous:
            self.record_journal_start(start_time)

    def iter_journal_steps(self, entries: Iterable[JournalEntry]) -> Iterator[None]:
        state, add_message = self._state, self._cron_tracker.add_message
        # The messages up to this time have been read from a file.
        cron_cutoff = 0.0
        if state.cron_log not in ("", "journal") and state.cron.last_message_time:
            cron_cutoff = state.cron.last_message_time + 1
        for step in batched(entries, _ENTRIES_PER_STEP, strict=False):
            for entry in step:
                if entry.boot_id != state.boot_id:
                    self._record_boot(entry.boot_id, entry.time)
                if entry.unit or entry.user_unit:
                    self._unit_tracker.add_entry(entry)
                elif (time := entry.time) > cron_cutoff and _is_from_cron(entry):
                    state.cron_log = "journal"
                    details = entry.audit_session, entry.command_line
                    add_message(time, entry.identifier, entry.pid, entry.message, *details)
            state.journal_cursor, state.journal_time = step[-1].cursor, step[-1].time
            yield
        if not state.journal_cursor:
            state.journal_time = self._facts.now - 1

    def iter_file_steps(self, reader: syslog.SyslogReader, cron_log: str) -> Iterator[None]:
        """Read the files. Only the last step may be committed: they are merged from two logs."""
        state = self._state
        start_time = state.history_start
        if state.cron_log not in ("", cron_log) and state.cron.last_message_time:
            start_time = state.cron.last_message_time + 1
            state.file_positions.clear()
        yield from self._iter_message_steps(reader.iter_messages(cron_log, start_time), cron_log)

    def iter_backfill_steps(self, reader: syslog.SyslogReader, cron_log: str) -> Iterator[None]:
        """Read what the files have from before the journal's start. No step may be committed."""
        state = self._state
        messages = reader.iter_messages(cron_log, state.history_start)
        yield from self._iter_message_steps(
            _iter_messages_before(messages, state.journal_start or 0), _BACKFILL
        )

    def _iter_message_steps(
        self, messages: Iterable[syslog.SyslogMessage], cron_log: str
    ) -> Iterator[None]:
        state = self._state
        for step in batched(messages, _ENTRIES_PER_STEP, strict=False):
            if not state.cron_log:
                state.cron_log_start = step[0].time
            state.cron_log = cron_log
            for message in step:
                self._cron_tracker.add_message(*message)
            yield

    def record_reboot(self, boot_time: float) -> None:
        self._cron_tracker.record_reboot(boot_time)
        self._unit_tracker.record_reboot(boot_time)

    def _record_boot(self, boot_id: str, boot_time: float) -> None:
        """Finish the open runs of the previous boot, if `boot_id` is a new one."""
        if self._state.boot_id not in ("", boot_id):
            self.record_reboot(boot_time)
        self._state.boot_id = boot_id

    def record_journal_start(self, previous_time: float) -> None:
        """Note where the journal starts, if it has lost entries since `previous_time`."""
        start_time = journal.read_start_time(self._shell, self._root)
        if start_time and start_time > previous_time:
            self._state.journal_start = start_time


def _iter_messages_before(
    messages: Iterator[syslog.SyslogMessage], end_time: float
) -> Iterator[syslog.SyslogMessage]:
    """Stop at the first gap from `end_time` on: the journal resumes one second after the last."""
    previous_time = 0.0
    for message in messages:
        if message.time >= end_time and message.time > previous_time + 1:
            break
        previous_time = message.time
        yield message
    deque(messages, maxlen=0)  # the shell's reply must be read to its end


def _is_from_cron(entry: JournalEntry) -> bool:
    """Any user can log under cron's identifier, but not with root's uid."""
    return entry.uid == 0 and entry.identifier in IDENTIFIERS
