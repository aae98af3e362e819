"""Notice new journal entries at once, so that a run reaches the screen before the next poll."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from pyscheduler.errors import SourceError
from pyscheduler.schedule.timeutils.durations import HOUR
from pyscheduler.sources.host.logs import journal
from pyscheduler.sources.host.shell import Shell


class JournalWatcher:
    """Calls `notify` from a thread whenever an entry matches."""

    def __init__(
        self, start_shell: Callable[[], Shell], root: str, notify: Callable[[], None]
    ) -> None:
        self._start_shell, self._root, self._notify = start_shell, root, notify
        self._matches: Sequence[str] | None = None
        self._shell: Shell | None = None

    def set_matches(self, matches: Sequence[str] | None) -> None:
        """Follow the entries of `matches`, if any. A follower that has exited is replaced."""
        if matches == self._matches and self._shell and self._shell.is_alive:
            return
        self.stop()
        self._matches = matches
        if matches:
            self._shell = self._start_shell()
            arguments = self._shell, matches
            threading.Thread(target=self._follow_journal, args=arguments, daemon=True).start()

    def stop(self) -> None:
        if self._shell:
            self._shell.close()

    def _follow_journal(self, shell: Shell, matches: Sequence[str]) -> None:
        # The one old entry causes a sync, which covers the time before the follower started.
        options = "--follow", "--lines=1", "--output=json", "--output-fields=_PID"
        with suppress(SourceError):
            for _ in shell.iter_output(journal.build_command(self._root, *options, *matches), HOUR):
                self._notify()
        shell.close()
