"""Detect whether a shell command declined to run, and when its leading random sleep ended.

The exit status cannot tell a false guard or a held lock from a failure. The script therefore gets
`kill` built-ins that report its progress to the wrapper, and change neither its output nor its
exit status. Both signals are harmless to any other process.
"""

import os
import signal
from collections.abc import Sequence

from pyscheduler.system.shell_preamble import (
    SHELL_NAMES,
    count_preamble_commands,
    get_program,
    is_exit_command,
    is_guard,
    is_random_sleep,
)
from pyscheduler.system.shell_syntax import Command, split_commands

DECLINED_SIGNAL = signal.SIGURG  # a guard was false, or flock is about to try its lock
STARTED_SIGNAL = signal.SIGCONT  # the main command starts

# What a script may still run after declining.
_REPORTING_PROGRAMS = ("true", ":", "exit", "echo", "printf", "logger")
_FLOCK_LAUNCHERS = ("nice", "ionice", "nohup", "exec")
_FLOCK_VALUE_OPTIONS = {
    "-w": "w",
    "--wait": "w",
    "--timeout": "w",
    "-E": "E",
    "--conflict-exit-code": "E",
}


class InstrumentedCommand:
    """`arguments` is a command that behaves as `command` does, and reports its progress."""

    def __init__(self, command: Sequence[str], *, excludes_sleep: bool) -> None:
        self.arguments = list(command)
        self.has_sleep = False
        self._excludes_sleep = excludes_sleep
        self._reason = "its guard was false"
        self._starts_with_lock = False
        self._conflict_status: int | None = None
        if os.path.basename(command[0]) not in SHELL_NAMES:
            self._instrument_arguments()
        elif len(command) > 2 and command[1] == "-c":
            self.arguments[2] = self._instrument_script(command[2])

    def find_skip_reason(self, status: int, signals: set[int]) -> str | None:
        """Return why the command declined, given its exit `status` and the `signals` it sent."""
        has_declined = self._starts_with_lock or DECLINED_SIGNAL in signals
        if status < 0 or not has_declined or STARTED_SIGNAL in signals:
            return None
        # flock also exits without a command if it cannot open its file.
        if self._conflict_status is not None and status not in (0, 1, self._conflict_status):
            return None
        return self._reason

    def _instrument_arguments(self) -> None:
        if (index := self._find_locked_command(self.arguments)) is None:
            return
        if self.arguments[index] in ("-c", "--command"):
            self.arguments[index + 1] = (
                f"{_format_kill(STARTED_SIGNAL)}; {self.arguments[index + 1]}"
            )
        else:
            self.arguments[index:index] = ["/bin/sh", "-c", _build_start_script(), "sh"]
        self._starts_with_lock = True

    def _instrument_script(self, script: str) -> str:
        commands = split_commands(script)
        if (main_index := count_preamble_commands(commands)) == len(commands):
            return script
        main_command = commands[main_index]
        insertions: list[tuple[int, str]] = []
        for index, command in enumerate(commands[:main_index]):
            if is_guard(command) and (marks := _mark_guard(commands, index)):
                insertions += marks
            self.has_sleep |= self._excludes_sleep and is_random_sleep(command)
        if marks := self._mark_lock(commands, main_index) or _mark_if_statement(commands, script):
            insertions += marks
        elif insertions or self.has_sleep:
            # After `||` the group has to fail for the main command to run.
            is_alternative = main_index > 0 and commands[main_index - 1].operator == "||"
            tail = "false; } ||" if is_alternative else ":; } &&"
            insertions.append((main_command.start, f"{{ {_format_kill(STARTED_SIGNAL)}; {tail} "))
        for offset, text in sorted(insertions, reverse=True):
            script = script[:offset] + text + script[offset:]
        return script

    def _mark_lock(self, commands: list[Command], main_index: int) -> list[tuple[int, str]]:
        command = commands[main_index]
        if command.operator == "&" or not _is_inert(commands, main_index, is_true=False):
            return []
        has_guard = any(map(is_guard, commands[:main_index]))
        if (index := self._find_locked_command(command.words)) is None:
            return []
        if has_guard:
            self._reason = "its guard was false, or its lock was held"
        if command.words[index] in ("-c", "--command"):
            start_mark = command.offsets[index + 1], f"'{_format_kill(STARTED_SIGNAL)}; '"
        else:
            start_mark = command.offsets[index], f"/bin/sh -c '{_build_start_script()}' sh "
        opening = f"{{ {_format_kill(DECLINED_SIGNAL)}; "
        return [(command.start, opening), start_mark, (command.end, "; }")]

    def _find_locked_command(self, words: Sequence[str]) -> int | None:
        """Return the index of the command that `flock` starts, if flock can give up on its lock."""
        names = [os.path.basename(word) for word in words]
        if "flock" not in names:
            return None
        index = names.index("flock")
        if not all(name in _FLOCK_LAUNCHERS or name[:1] in "-0123456789" for name in names[:index]):
            return None
        options: dict[str, str] = {}
        index += 1
        while index + 1 < len(words) and (word := words[index]).startswith("-"):
            index += 1
            name, _, value = word.partition("=")
            if not word.startswith("--"):
                flags = word[1 : len(word) - len(word[1:].lstrip("sexnoFu"))]
                name, value = f"-{word[len(flags) + 1 :][:1]}", word[len(flags) + 2 :]
                options |= dict.fromkeys(flags, "")
            if name in _FLOCK_VALUE_OPTIONS:
                options[_FLOCK_VALUE_OPTIONS[name]] = value or words[index]
                index += not value
            elif name in ("--nb", "--nonblock", "--nonblocking"):
                options["n"] = ""
        rest = words[index + 1 :]
        if not options.keys() & {"n", "w"} or (
            rest[:1] in ([], ["-c"], ["--command"]) and len(rest) < 2
        ):
            return None
        status = options.get("E", "1")
        if not (status.isascii() and status.isdigit()) or rest[0].lstrip("0123456789")[:1] in "<>|":
            return None
        self._conflict_status, self._reason = int(status), "its lock was held"
        return index + 1


def _format_kill(signal_number: signal.Signals) -> str:
    return f"kill -s {signal_number.name.removeprefix('SIG')} {os.getpid()} 2>/dev/null"


def _build_start_script() -> str:
    return f'{_format_kill(STARTED_SIGNAL)}; exec "$@"'


def _is_inert(commands: list[Command], index: int, *, is_true: bool) -> bool:
    """Return whether the script does no work after the command at `index` has that result."""
    for previous, command in zip(commands[index:], commands[index + 1 :], strict=False):
        if previous.operator == ("||" if is_true else "&&"):
            continue
        if command.words[0] == "exit":
            return True
        if get_program(command) not in _REPORTING_PROGRAMS or command.is_pipeline:
            return False
        is_true = True
    return True


def _mark_guard(commands: list[Command], index: int) -> list[tuple[int, str]]:
    """Return the insertions that report when the guard at `index` keeps the script from working."""
    guard = commands[index]
    if guard.operator not in ("&&", "||"):
        return []
    if is_exit_command(next_command := commands[index + 1]):
        # `GUARD || exit 1` asserts a precondition, so it is a failure.
        if next_command.words[1:2] not in ([], ["0"]):
            return []
        is_true = guard.operator == "&&"
    else:
        is_true = guard.operator == "||"
        if not _is_inert(commands, index, is_true=is_true):
            return []
    return _report_result(guard, is_true=is_true)


def _report_result(guard: Command, *, is_true: bool) -> list[tuple[int, str]]:
    if is_true:
        return [
            (guard.start, "{ "),
            (guard.end, f" && {{ {_format_kill(DECLINED_SIGNAL)}; :; }}; }}"),
        ]
    # Status 2 of `test` is a syntax error. `command -v` returns 1 or 127, by shell.
    report = f"s=$?; [ $s = 2 ] || {_format_kill(DECLINED_SIGNAL)} || :; exit $s"
    return [(guard.start, "{ "), (guard.end, f" || ({report}); }}")]


def _mark_if_statement(commands: list[Command], script: str) -> list[tuple[int, str]]:
    """Return the insertions for a script that ends in `if GUARD; then …; fi`."""
    statement = commands[-1]
    words = statement.words
    if count_preamble_commands(commands) != len(commands) - 1 or words[0] != "if":
        return []
    if statement.is_pipeline or "then" not in words or "else" in words or "elif" in words:
        return []
    then_offset = statement.offsets[words.index("then")]
    condition = split_commands(script[statement.offsets[1] : then_offset])
    if not condition or not all(map(is_guard, condition)):
        return []
    return [
        (statement.offsets[1], f"{_format_kill(DECLINED_SIGNAL)} || :; "),
        (then_offset + len("then"), f" {_format_kill(STARTED_SIGNAL)} || :;"),
    ]
