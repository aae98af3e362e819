"""A terminal driver that reports Esc promptly and detects a dropped connection."""

import os
import select
import signal
from codecs import getincrementaldecoder
from typing import Protocol, cast

from textual._xterm_parser import XTermParser
from textual.constants import ESCAPE_DELAY
from textual.drivers.linux_driver import LinuxDriver

from pyscheduler.tui.terminal.flow_control import FlowControl

_IDLE_TIMEOUT_SECONDS = 0.2  # maximum delay before the input thread sees `exit_event`
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"  # xterm's title stack


class _FlowControlledApp(Protocol):
    flow_control: FlowControl


class TerminalDriver(LinuxDriver):
    """Replace Textual's input loop, which checks for a lone Esc every 100 ms and spins at EOF."""

    _has_saved_title = False

    def set_title(self, title: str) -> None:
        """`title` must hold no control characters."""
        self.write(f"{'' if self._has_saved_title else _SAVE_TITLE}\x1b]2;{title}\x1b\\")
        self._has_saved_title = True

    def stop_application_mode(self) -> None:
        if self._has_saved_title:
            self.write(_RESTORE_TITLE)
            self._has_saved_title = False
        super().stop_application_mode()

    def write(self, data: str) -> None:
        super().write(cast("_FlowControlledApp", self._app).flow_control.track_output(data))

    def run_input_thread(self) -> None:
        parser, decode = XTermParser(), getincrementaldecoder("utf-8")("replace").decode
        timeout = _IDLE_TIMEOUT_SECONDS
        while not self.exit_event.is_set():
            if not select.select([self.fileno], [], [], timeout)[0]:
                messages, timeout = parser.tick(), _IDLE_TIMEOUT_SECONDS
            elif not (data := self._read_input()):
                # Under sudo, the terminal's SIGHUP may never reach this process.
                os.kill(os.getpid(), signal.SIGHUP)
                return
            else:
                messages = parser.feed(text) if (text := decode(data)) else ()
                timeout = ESCAPE_DELAY + 0.001
            for message in messages:
                self.process_message(message)

    def _read_input(self) -> bytes:
        try:
            return os.read(self.fileno, 4096)
        except OSError:
            return b""
