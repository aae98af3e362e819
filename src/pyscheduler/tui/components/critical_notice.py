"""The bell and the terminal's title, which show a critical problem in a background window."""

from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.tui.state import UiRequest

_MAX_TITLE_LENGTH = 100


class CriticalNotice:
    def __init__(self) -> None:
        self._problems: object = None
        self._critical_keys: set[str] | None = None  # None until the first complete result

    def build_requests(self, monitor: JobMonitor) -> list[UiRequest]:
        """Return a new title if the critical problems have changed, and a bell for a new one."""
        if monitor.what_if or not monitor.is_up_to_date:
            return []
        if (problems := monitor.get_problems()) is self._problems:
            return []
        self._problems, previous_keys = problems, self._critical_keys
        self._critical_keys = {item.key for item in problems if item.severity == "critical"}
        if self._critical_keys == (previous_keys or set()):
            return []
        title = "pysched"
        if self._critical_keys:
            sentence = problems[0].format_sentence(TimeFormatter(monitor.config.zone, monitor.now))
            title = f"pysched: {len(self._critical_keys)} critical: {sentence}"
        requests: list[UiRequest] = [("title", title[:_MAX_TITLE_LENGTH])]
        if previous_keys is not None and self._critical_keys - previous_keys:
            requests.append(("bell", ""))
        return requests
