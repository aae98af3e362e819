"""What-ifs: hypothetical delays and failures applied to the forecast."""

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.schedule.forecast.run_matcher import is_same_entry
from pyscheduler.schedule.model.entries import Entry, EntryRef


class WhatIf(Struct, frozen=True):
    """A hypothetical change to one running or forecast entry.

    If the forecast entry starts, the what-if applies to its run until the run ends.
    """

    ref: EntryRef
    slip: float = 0  # seconds added to its finish
    fails: bool = False  # a final failure, with no retry

    def applies_to(self, entry: Entry) -> bool:
        ref, run = self.ref, entry.run
        if not (self.slip or self.fails):
            return False
        if entry.job != ref.job or entry.state in ("skipped", "dropped"):
            return False
        if run and run.finished is not None:
            return False
        return bool(run and run.id == ref.run.id) if ref.run else is_same_entry(ref, entry.ref)

    def apply_to(self, entry: Entry, now: float) -> Entry:
        """Return `entry` with the changed finish and state. It cannot finish before `now`."""
        finish = max(entry.finish + self.slip, entry.start, now)
        state = "failed" if self.fails and entry.state != "blocked" else entry.state
        return replace(entry, finish=finish, state=state)
