"""The preamble of a shell script: the guards, sleeps and setup before its main command."""

from pyscheduler.system.shell_syntax import Command, split_commands

SHELL_NAMES = ("sh", "bash", "dash", "ash", "zsh", "ksh", "mksh")
_SETUP_PROGRAMS = ("cd", "export", "umask", "ulimit", "set", ".", "source", "sleep")
_INLINE_INTERPRETERS = ("perl", "python", "ruby", "php")


def get_program(command: Command) -> str:
    """Return the base name of the program of `command`, after any `!`."""
    words = command.words[1:] if command.words[0] == "!" else command.words
    return words[0].rpartition("/")[2] if words else ""


def is_guard(command: Command) -> bool:
    program = get_program(command)
    if command.is_pipeline:
        return False
    if program == "command":
        return "-v" in command.words[:3]
    # `&&` inside [[ ]] is not an operator, and leaves the command without its last word.
    return program in ("test", "[") or (program == "[[" and "]]" in command.words)


def is_random_sleep(command: Command) -> bool:
    program, text = get_program(command), " ".join(command.words)
    if command.is_pipeline or not any(word in text.lower() for word in ("rand", "shuf", "jot")):
        return False
    is_inline_script = program.startswith(_INLINE_INTERPRETERS) and len(command.words) == 3
    return program == "sleep" or (is_inline_script and "sleep" in command.words[2])


def count_preamble_commands(commands: list[Command]) -> int:
    """Return the index of the main command: the first that is not a guard, a sleep or setup."""
    for index, command in enumerate(commands):
        is_assignment = all(
            word.partition("=")[0].isidentifier() and "=" in word for word in command.words
        )
        is_setup = get_program(command) in _SETUP_PROGRAMS and not command.is_pipeline
        is_exit = index > 0 and commands[index - 1].operator != ";" and is_exit_command(command)
        is_preamble = is_assignment or is_setup or is_exit or is_guard(command)
        if command.operator == "&" or not (is_preamble or is_random_sleep(command)):
            return index
    return len(commands)


def is_exit_command(command: Command) -> bool:
    return command.words[0] == "exit"


def find_random_sleeps(script: str) -> list[str]:
    """Return the text of each random sleep that precedes the main command of `script`."""
    commands = split_commands(script)
    if (main_index := count_preamble_commands(commands)) == len(commands):
        return []
    sleeps = filter(is_random_sleep, commands[:main_index])
    return [script[command.start : command.end] for command in sleeps]
