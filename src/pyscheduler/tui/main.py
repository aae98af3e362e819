"""Run the app in a terminal until the operator quits or the terminal hangs up."""

import gc
import os
import signal
import sys
from collections.abc import Callable

from pyscheduler.errors import PyschedError
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.tui.terminal.settings import configure_textual


def run_timeline(
    live_monitor: LiveMonitor,
    *,
    job: str = "",
    theme: str | None = None,
    ascii_only: bool = False,
    persist_theme: bool = True,
    read_only: bool = False,
    clean_up: Callable[[], None] = lambda: None,
) -> int:
    """Run the app and return its exit status. On SIGHUP, call `clean_up` and exit the process."""
    configure_textual()
    if not os.environ.get("NO_COLOR"):
        os.environ.pop("NO_COLOR", None)  # empty means unset, but Textual treats it as set
    from pyscheduler.tui import themes
    from pyscheduler.tui.terminal.app import PyschedApp
    from pyscheduler.tui.terminal.appearance import is_utf8_locale

    selected_theme = themes.load_theme(theme) if theme else themes.load_saved_theme()
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise PyschedError("the timeline needs a terminal; over SSH, use `ssh -t`")
    if theme and selected_theme and persist_theme:
        themes.save_theme(selected_theme)
    app = PyschedApp(
        live_monitor,
        job=job,
        theme=selected_theme,
        ascii_only=ascii_only or not is_utf8_locale(),
        persist_theme=persist_theme,
        read_only=read_only,
    )

    def exit_on_hangup(*_: object) -> None:
        # A normal exit writes to the terminal, and would block indefinitely.
        clean_up()
        os._exit(128 + signal.SIGHUP)

    def finish_startup() -> None:
        signal.signal(signal.SIGTERM, lambda *_: app.call_later(app.action_quit))
        gc.freeze()  # startup objects are not garbage, and scanning them would delay input
        gc.enable()

    signal.signal(signal.SIGHUP, exit_on_hangup)
    app.call_later(finish_startup)
    app.run()
    return app.return_code or 0
