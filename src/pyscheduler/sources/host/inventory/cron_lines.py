"""What the text of a crontab line says about its runs."""

import posixpath
import re
import shlex
from contextlib import suppress
from itertools import pairwise

from pyscheduler.importers.shell_commands import SHELLS, split_shell_words
from pyscheduler.system.shell_preamble import count_preamble_commands, is_guard
from pyscheduler.system.shell_syntax import split_commands

_WRAPPER = re.compile(r"(?:\S+ -EPm pyscheduler|\S*pysched'?) exec .*? -- (.*)")
_OUTPUT_OPERATORS = (">", ">>", ">|", "&>", "&>>")
_NONBLOCKING_FLOCK = re.compile(r"\bflock\s+(?:-\w+\s+)*(?:-[a-zA-Z]*n|--nb|--nonblock|-w|--wait)")


def unwrap_command(command: str) -> str:
    """Return `command` as it was before `pysched exec` was put in front of it."""
    if not (wrapper := _WRAPPER.search(command)):
        return command
    with suppress(ValueError):
        shell, option, script = shlex.split(wrapper[1])
        if option == "-c" and SHELLS.fullmatch(posixpath.basename(shell)):
            return script
    return command[: wrapper.start()] + wrapper[1]


def has_guard(command: str) -> bool:
    """Return whether `command` exits with status 1 if a leading test is false."""
    commands = split_commands(command)
    preamble = commands[: count_preamble_commands(commands)]
    return any(is_guard(guard) and guard.operator == "&&" for guard in preamble)


def has_nonblocking_lock(command: str) -> bool:
    return bool(_NONBLOCKING_FLOCK.search(command))


def find_output_path(command: str, home: str) -> str | None:
    """Return the last plain file to which `command` redirects output, or None.

    A file that is appended to, or that gets stderr, is preferred: another may be a database dump.
    """
    directory, paths = home, {}
    words = split_shell_words(command)
    for index, (word, operand) in enumerate(pairwise(words)):
        operand = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: home or "$", operand)
        if word == "cd":
            directory = posixpath.join(directory, operand)
        elif word in _OUTPUT_OPERATORS:
            path = posixpath.normpath(posixpath.join(directory, operand))
            is_plain = path.startswith("/") and not re.search(r"[$`*?(]|^/(dev|proc|sys)/", path)
            if is_plain and path.isprintable():
                paths[word != ">" or words[index - 1] == "2"] = path
    return paths.get(True) or paths.get(False)
