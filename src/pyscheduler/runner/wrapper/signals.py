"""Signal handling of the wrapper: forward each signal once, and exit as the command did."""

import os
import signal
import sys
from collections.abc import Callable, Collection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from resource import struct_rusage
    from typing import NoReturn

_KEYBOARD_SIGNALS = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
_FORWARDED_SIGNALS = _KEYBOARD_SIGNALS | {
    signal.SIGHUP,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGABRT,
}
_BLOCKED_SIGNALS = _FORWARDED_SIGNALS | {signal.SIGCHLD}


def block_signals(*other_signals: int) -> None:
    """Block signals for `forward_signals_until_exit`. Call before starting a process or thread."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {*_BLOCKED_SIGNALS, *other_signals})
    # Without a handler macOS drops SIGCHLD, and while it is ignored no exit status is retained.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def forward_signals_until_exit(
    pid: int,
    report_usage: Callable[[struct_rusage], object],
    *,
    has_cgroup_signals: bool = False,
    stop_signal: int | None = None,
) -> int | None:
    """Forward signals to `pid`. Return its exit status, or the negated signal that killed it.

    Return None on the blocked `stop_signal`. With `has_cgroup_signals`, this process's parent
    signals the command too, as systemd does; only its watchdog's SIGABRT comes here alone.
    """
    signals = _BLOCKED_SIGNALS if stop_signal is None else {*_BLOCKED_SIGNALS, stop_signal}
    while True:
        signal_number, sender_pid = _wait_for_signal(signals)
        if signal_number == stop_signal:
            return None
        exited_pid, status, usage = os.wait4(pid, os.WNOHANG)
        if exited_pid:
            report_usage(usage)
            return os.waitstatus_to_exitcode(status)
        if has_cgroup_signals and sender_pid == os.getppid() and signal_number != signal.SIGABRT:
            continue
        try:
            if signal_number != signal.SIGCHLD and not _has_received_signal(
                pid, signal_number, sender_pid
            ):
                os.kill(pid, signal_number)
        except OSError:
            continue  # The command has changed user, or is exiting.


def exit_with_status(status: int) -> NoReturn:
    """Exit with `status`, or raise signal `-status`: shells and systemd distinguish the two."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Keep the command's core dump.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)


def _wait_for_signal(signals: Collection[int]) -> tuple[int, int | None]:
    """Return `(signal_number, sender_pid)`. The pid is None for the terminal or the kernel."""
    if sys.platform != "darwin":
        info = signal.sigwaitinfo(signals)
        return info.si_signo, None if info.si_code > 0 else info.si_pid
    # macOS does not report the sender, so assume the keyboard when this process is in the
    # foreground.
    signal_number = signal.sigwait(signals)
    return signal_number, None if signal_number in _KEYBOARD_SIGNALS and _is_in_foreground() else 0


def _has_received_signal(pid: int, signal_number: int, sender_pid: int | None) -> bool:
    if sender_pid is not None:
        return sender_pid == pid  # The command signalled its own group, as with `kill 0`.
    if os.getpgid(pid) != os.getpgrp():
        return False
    # A terminal signals the whole foreground group, but sends SIGHUP only to the session leader.
    return signal_number in _KEYBOARD_SIGNALS or (
        signal_number == signal.SIGHUP and os.getsid(0) != os.getpid()
    )


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
