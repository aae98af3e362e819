"""The Textual app: queues terminal events for a `Session` and displays its frames."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.worker import Worker, WorkerError

from pyscheduler.errors import PyschedError
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.tui import themes
from pyscheduler.tui.session import Frame, Input, Session
from pyscheduler.tui.terminal.appearance import AsciiFilter, build_textual_theme, is_colour_disabled
from pyscheduler.tui.terminal.canvas import Canvas
from pyscheduler.tui.terminal.command_palette import CommandProvider, SessionPalette
from pyscheduler.tui.terminal.driver import TerminalDriver
from pyscheduler.tui.terminal.flow_control import FlowControl

POLL_INTERVAL_SECONDS = 1.0
_NOTICE_TIMEOUT_SECONDS = 6  # an action's result is relevant only briefly
_BACKGROUND_DELAY_SECONDS = 0.05  # after input; background work can starve painting of the GIL
_REDRAW_INTERVAL_SECONDS = 0.25  # while background work is pending


class PyschedApp(App[None]):
    TITLE = "pysched"
    CSS_PATH = "app.tcss"
    COMMANDS: ClassVar = {CommandProvider}
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(
        self,
        live_monitor: LiveMonitor,
        *,
        job: str = "",
        theme: themes.Theme | None = None,
        ascii_only: bool = False,
        persist_theme: bool = True,
        read_only: bool = False,
    ) -> None:
        super().__init__(TerminalDriver, ansi_color=is_colour_disabled() or None)
        self.animation_level = "none"
        self._inputs: list[Input] = []
        self.session = Session(
            live_monitor, job, read_only=read_only, has_input=lambda: bool(self._inputs)
        )
        self.session.ui_state.request_frame = partial(self.call_later, self.send_input)
        self.flow_control = FlowControl()
        self._live_monitor = live_monitor
        self._extra_filters: list[LineFilter] = [AsciiFilter()] if ascii_only else []
        self._persist_theme = persist_theme
        self._action_executor = ThreadPoolExecutor(1)  # ordered, and finished even on quit
        self._frame_worker: Worker[None] | None = None
        self._wakeup_event = asyncio.Event()
        self._is_poll_pending = True
        self.is_idle = asyncio.Event()  # set while no input, poll or rendering is pending
        if is_colour_disabled() or (theme is None and self.console.color_system == "standard"):
            theme = themes.load_theme(themes.ANSI_THEME)
        theme = theme or themes.load_theme(themes.DEFAULT_THEME)
        self._canvas = Canvas(theme.build_style_resolver())
        self._apply_theme(theme)

    def compose(self) -> ComposeResult:
        yield self._canvas

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def on_mount(self) -> None:
        self._frame_worker = self.run_worker(self._run_frame_loop())
        self.set_interval(POLL_INTERVAL_SECONDS, self.request_poll)

    async def on_unmount(self) -> None:
        # Textual cancels its workers without waiting, but this one must close the store.
        if self._frame_worker:
            with suppress(WorkerError):
                await self._frame_worker.wait()

    def send_input(self, action: Input | None = None) -> None:
        """Queue `action` for the session. With None, only request a new frame."""
        self._inputs.append(action or (lambda _: None))
        self.is_idle.clear()
        self._wakeup_event.set()

    def request_poll(self) -> None:
        self._is_poll_pending = True
        self.is_idle.clear()
        self._wakeup_event.set()

    def select_theme(self, name: str) -> None:
        try:
            theme = themes.load_theme(name)
        except PyschedError as error:
            notice = str(error)
        else:
            self._apply_theme(theme)
            is_saved = self._persist_theme and themes.save_theme(theme)
            notice = f"Theme: {theme.name}{', saved as the default' if is_saved else ''}"
        self._show_notice(notice)

    async def on_event(self, event: events.Event) -> None:
        # Queue keys here, in order, so that type-ahead reaches the page that an earlier key opens.
        if isinstance(event, events.CursorPosition):
            self.flow_control.record_reply()
        elif len(self.screen_stack) == 1 and (action := _convert_to_input(event)):
            self.send_input(action)
        else:
            await super().on_event(event)

    async def action_quit(self) -> None:
        async def close_and_exit() -> None:
            await self.flow_control.close()
            self.exit()

        self.run_worker(close_and_exit())  # awaiting here would block the terminal's replies

    def on_resize(self) -> None:
        self.send_input()

    def on_click(self, event: events.Click) -> None:
        if event.widget in (self._canvas, self.screen_stack[0]):
            self.send_input(partial(Session.handle_click, x=event.x, y=event.y, count=event.chain))

    def _show_notice(self, notice: str) -> None:
        self.send_input(partial(Session.show_notice, text=notice))

    async def _report_action_result(self, action_future: Future[str]) -> None:
        try:
            self._show_notice(message := await asyncio.shield(asyncio.wrap_future(action_future)))
            self.set_timer(
                _NOTICE_TIMEOUT_SECONDS,
                partial(self.send_input, partial(Session.clear_notice, text=message)),
            )
        except PyschedError as error:
            self._show_notice(f"Action failed: {error}")
        self.request_poll()

    def _apply_theme(self, theme: themes.Theme) -> None:
        self.register_theme(textual_theme := build_textual_theme(theme))
        self.theme = textual_theme.name
        self._canvas.set_style_resolver(theme.build_style_resolver())

    async def _run_frame_loop(self) -> None:
        loop, resume_at = asyncio.get_running_loop(), 0.0
        try:
            while True:
                await self.flow_control.wait_for_capacity()
                if self._is_poll_pending:
                    self._is_poll_pending = False
                    await self._live_monitor.poll_changes()
                if not self._is_poll_pending:
                    self._wakeup_event.clear()
                inputs, self._inputs = self._inputs, []
                frame = await self._live_monitor.run_on_store_thread(
                    partial(self.session.render_frame, inputs, *self.size)
                )
                self._display_frame(frame)
                if inputs:
                    resume_at = loop.time() + _BACKGROUND_DELAY_SECONDS
                if frame.has_pending_work:
                    await self._run_background_work(resume_at)
                elif not self._wakeup_event.is_set():
                    self.is_idle.set()
                    await self._wakeup_event.wait()
        finally:
            await self._live_monitor.close()

    async def _run_background_work(self, resume_at: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(resume_at):
                await self._wakeup_event.wait()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _REDRAW_INTERVAL_SECONDS
        while not self._wakeup_event.is_set() and loop.time() < deadline:
            if await self._live_monitor.run_on_store_thread(self.session.run_background_step):
                return

    def _display_frame(self, frame: Frame) -> None:
        self._canvas.set_lines(frame.lines)
        for action in frame.actions:
            self.run_worker(self._report_action_result(self._action_executor.submit(action)))
        for request, text in frame.requests:
            if request == "quit":
                self.call_later(self.action_quit)
            elif request == "palette":
                self.action_command_palette()
            elif request == "bell":
                self.bell()
            elif request == "title":
                self.title = text
                if isinstance(self._driver, TerminalDriver):
                    self._driver.set_title(text)
            else:
                self.copy_to_clipboard(text)

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, SessionPalette):
            self.push_screen(SessionPalette(id="--command-palette"))


def _convert_to_input(event: events.Event) -> Input | None:
    match event:
        case events.Key(key="ctrl+c" | "ctrl+q" | "ctrl+p"):
            return None
        case events.Key():
            return event.character if event.is_printable and event.character else event.key
        case events.Paste():
            return partial(Session.handle_paste, text=event.text)
        case events.MouseScrollUp() | events.MouseScrollDown():
            delta = 1 if isinstance(event, events.MouseScrollDown) else -1
            return partial(Session.handle_wheel, delta=delta, sideways=event.shift, zoom=event.ctrl)
        case events.MouseScrollLeft() | events.MouseScrollRight():
            delta = 1 if isinstance(event, events.MouseScrollRight) else -1
            return partial(Session.handle_wheel, delta=delta, sideways=True, zoom=False)
    return None
