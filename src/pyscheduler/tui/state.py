"""State shared by the pages: the monitor, screen size, time zone, prompt and notice."""

import os
from collections.abc import Callable
from typing import Literal, Protocol
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.config.local_timezone import get_local_timezone
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.live_monitor import LiveMonitor, MonitorHealth
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.tui.rendering.lines import Line

type UiRequest = tuple[Literal["quit", "bell", "title", "palette", "copy", "help"], str]
type BackgroundAction = Callable[[], str]  # runs on a thread, since it may block; returns a notice


class Prompt(Struct):
    """A single-line text input in the footer."""

    label: str
    hint: str
    on_accept: Callable[[str], None]  # may raise InvalidValue, which keeps the prompt open
    on_change: Callable[[str], None] = lambda _: None
    on_cancel: Callable[[], None] = lambda: None
    text: str = ""
    error_message: str = ""


class PageProtocol(Protocol):
    """The interface of a page on the stack. `pages.base.Page` implements and documents it."""

    @property
    def shows_timeline(self) -> bool: ...

    @property
    def what_if(self) -> WhatIf | None: ...

    @property
    def has_pending_work(self) -> bool: ...

    def render_lines(self) -> list[Line]: ...

    def get_hints(self) -> list[tuple[str, str]]: ...

    def scroll_by(self, delta: int) -> None: ...

    def handle_click(self, x: int, y: int, count: int) -> None: ...

    def handle_wheel(self, delta: int, *, sideways: bool, zoom: bool) -> None: ...


class UiState:
    def __init__(self, live_monitor: LiveMonitor, *, read_only: bool = False) -> None:
        self._live_monitor, self._is_read_only = live_monitor, read_only
        self.width = 80
        self.screen_height = 24
        self.page_height = 22
        self.zone: ZoneInfo | None = None  # None uses the config's zone
        self.pages: list[PageProtocol] = []
        self.prompt: Prompt | None = None
        self.notice = ""  # cleared by the next key
        self.problems_height = 0
        self.problem_lines_cache: tuple[object, list[Line]] = None, []  # (cache key, lines)
        self.selected_problem_key: str | None = None  # the problem selected with `!`
        self.requests: list[UiRequest] = []  # `Session` handles "help", and the app the others
        self.pending_actions: list[BackgroundAction] = []
        self.request_frame: Callable[[], object] = lambda: None  # safe on any thread

    @property
    def monitor(self) -> JobMonitor:
        return self._live_monitor.monitor

    @property
    def health(self) -> MonitorHealth:
        return self._live_monitor.health

    @property
    def time_formatter(self) -> TimeFormatter:
        return TimeFormatter(self.zone or self.monitor.config.zone, self.monitor.now)

    def get_actions_disabled_reason(self) -> str | None:
        health = self.health
        if self._is_read_only:
            return "Actions are disabled by --read-only"
        if health.is_replay:
            return "Actions are disabled in a replay (--now)"
        if health.store_error:
            return "Actions are disabled while the data is stale"
        if health.has_store and not os.access(health.store_path, os.W_OK):
            return "Actions are disabled: the store is not writable"
        return None

    def cycle_zone(self) -> None:
        """Cycle through the config's zone, the local zone and UTC, skipping duplicates."""
        candidates = {
            "config": self.monitor.config.zone,
            "local": get_local_timezone(),
            "": UTC_ZONE,
        }
        zones: dict[str, tuple[str, ZoneInfo]] = {}
        for origin, zone in candidates.items():
            zones.setdefault(str(zone).removeprefix("Etc/"), (origin, zone))
        names = list(zones)
        current_name = str(self.time_formatter.zone).removeprefix("Etc/")
        name = names[(names.index(current_name) + 1) % len(names) if current_name in names else 0]
        origin, zone = zones[name]
        self.zone = None if origin == "config" else zone
        self.notice = f"Times are in {name}" + (f", the {origin} time zone" if origin else "")
