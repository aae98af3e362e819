"""Work on many jobs, in slices that are short enough not to delay a key."""

import time
from collections.abc import Callable, Iterable

from pyscheduler.tui.rendering.lines import Line

_SLICE_SECONDS = 0.008
_PROGRESS_STEP_PERCENT = 5  # each change of the text is sent to the terminal


class JobScan:
    def __init__(self, job_names: Iterable[str], inspect_job: Callable[[str], None]) -> None:
        self.job_names, self._inspect_job = list(job_names), inspect_job
        self._next_index = 0

    @property
    def is_complete(self) -> bool:
        return self._next_index == len(self.job_names)

    def run_slice(self) -> None:
        deadline = time.monotonic() + _SLICE_SECONDS
        while not self.is_complete and time.monotonic() < deadline:
            self._next_index += 1  # first, so that a job that raises an error is not repeated
            self._inspect_job(self.job_names[self._next_index - 1])

    def render_progress(self) -> Line:
        if self.is_complete:
            return []
        percent = 100 * self._next_index // len(self.job_names)
        return [(f"computing… {percent - percent % _PROGRESS_STEP_PERCENT}%", "running")]
