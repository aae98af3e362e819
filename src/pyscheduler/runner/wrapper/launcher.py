"""Start a command with the signal state and environment that this process inherited.

This forks instead of calling posix_spawn, which cannot preserve an ignored SIGCHLD and, in glibc,
leaves two real-time signals ignored in the child.
"""

import errno
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pyscheduler.runner.run_results import EXIT_CANNOT_EXECUTE, EXIT_NOT_FOUND
from pyscheduler.system.environment import read_original_environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


class Launcher:
    """Start `command`. Create it before changing any signal: it saves the signal state."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = list(command)
        self._environment = read_original_environment()
        self.signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        # Python ignores these two at startup, and their original dispositions are not recoverable.
        self._signal_handlers = dict.fromkeys((signal.SIGPIPE, signal.SIGXFSZ), signal.SIG_DFL)
        for signal_number in (signal.SIGINT, signal.SIGCHLD):
            was_ignored = signal.getsignal(signal_number) == signal.SIG_IGN
            self._signal_handlers[signal_number] = signal.SIG_IGN if was_ignored else signal.SIG_DFL

    def spawn_command(self, redirections: Mapping[int, int]) -> int:
        """Fork and exec the command, and return its pid. `redirections` maps target to source."""
        if pid := os.fork():
            return pid
        try:
            for target_fd, source_fd in redirections.items():
                os.dup2(source_fd, target_fd)
            self.exec_command()
        finally:
            os._exit(EXIT_CANNOT_EXECUTE)

    def exec_command(self) -> NoReturn:
        for signal_number, handler in self._signal_handlers.items():
            signal.signal(signal_number, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.signal_mask)
        name = self._command[0]
        error_message = None
        for path in self._find_executables(name):
            try:
                self._exec_file(path)
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError as error:
                error_message = error_message or error.strerror
        write_stderr(f"{name}: {error_message or 'command not found'}")
        os._exit(EXIT_CANNOT_EXECUTE if error_message else EXIT_NOT_FOUND)

    def _find_executables(self, name: str) -> list[str]:
        if "/" in name:
            return [name]
        directories = self._environment.get("PATH", os.defpath).split(os.pathsep)
        paths = (os.path.join(directory or ".", name) for directory in directories)
        return [path for path in paths if os.path.isfile(path)]

    def _exec_file(self, path: str) -> NoReturn:
        try:
            os.execve(path, self._command, self._environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
        # Like execvp(3), run a file that has no #! line as a shell script.
        os.execve("/bin/sh", ["/bin/sh", path, *self._command[1:]], self._environment)


def write_stderr(message: str) -> None:
    """Write `message` as one line to stderr, ignoring a closed or failing stderr."""
    from pyscheduler.text import sanitize_text

    with suppress(OSError):
        os.write(2, f"pysched: {sanitize_text(message)}\n".encode())
