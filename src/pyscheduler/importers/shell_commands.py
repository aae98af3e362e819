"""Summarize a shell command without exposing secrets.

An argument may be a password, so only those that resemble a subcommand or file name are used.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

_MAX_NAME_LENGTH = 40
_MAX_NAME_ARGUMENTS = 3
_MAX_NESTING_DEPTH = 8
_MAX_COMMAND_LENGTH = 4096


def _compile_alternatives(alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives.split()))


SHELLS = _compile_alternatives("sh bash dash ash zsh ksh mksh")
# Commands that only prepare for the main command.
_SETUP_COMMANDS = _compile_alternatives(
    r"cd pushd test \[\[? sleep \. source export umask ulimit set command which type hash mkdir"
    r" if for while fi done exit true : echo printf date pgrep pidof mountpoint on_ac_power"
)
# Programs that start another program, mapped to their options that take a value.
_LAUNCHERS = {
    **dict.fromkeys(("{", "!", "then", "else", "do", "exec", "time", "nohup", "setsid"), ""),
    **dict.fromkeys(("chronic", "cronic", "run-one", "busybox", "npx", "xvfb-run"), ""),
    "env": "-u -C",
    "nice": "-n",
    "ionice": "-c -n",
    "sudo": "-u -g",
    "doas": "-u",
    "runuser": "-u",
    "systemd-cat": "-t -p",
    "flock": "-w -E --wait --timeout",
    "timeout": "-k -s",
    "su": "-s",
}
_LAUNCHERS_WITH_OPERAND = ("flock", "timeout", "su")
_PROJECT_RUNNERS = _compile_alternatives("uv poetry pipenv pdm bundle")
_INTERPRETERS = _compile_alternatives(
    rf"{SHELLS.pattern} python[0-9.]* php[0-9.]* perl ruby node Rscript java"
)
_SCRIPT_EXTENSION = re.compile(r"\.(sh|bash|zsh|py|php|pl|rb|js|mjs|ts|jar|r)$", re.IGNORECASE)
# Program names that are meaningless without the project directory.
_GENERIC_NAMES = _compile_alternatives(
    "run main index start cron job task script app cli manage artisan console"
)
_COMMON_DIRECTORIES = _compile_alternatives(
    r"/ ~ \.+ \$.* usr local s?bin opt srv var www html scripts? \.?venv"
)
_IGNORED_ARGUMENTS = _compile_alternatives(
    "quiet silent verbose debug force yes cron report no-.* dev null"
)
_NAMING_OPTIONS = _compile_alternatives("task job name slug type mode queue site target")

_ASSIGNMENT = re.compile(r"\w+=")
_SENSITIVE_WORD = re.compile(r"pass|pwd|secret|token|key|auth|cred|bearer|login", re.IGNORECASE)
_SAFE_WORD_PART = re.compile(r"[a-z]{1,20}|[a-z]{0,3}[0-9]{1,2}|[a-z]*[0-9]{1,2}[a-z]")
_URL = re.compile(r"\w+://(?:.*@)?(?:www\.)?([\w.-]+)")
_COMMAND_SUBSTITUTION = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`")


class CommandSummary(NamedTuple):
    name: str
    program: str  # as written, without arguments
    directory_hint: str  # distinctive directory name, used to resolve name collisions


def split_shell_words(command: str) -> list[str]:
    """Split `command` into words and operators, dropping any text after an unclosed quote."""
    text = _COMMAND_SUBSTITUTION.sub("$_", command[:_MAX_COMMAND_LENGTH])
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    with suppress(ValueError):
        for word in lexer:
            words.append(word)
    return words


def slugify_name(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.lower())
    name = "-".join(word for previous_word, word in pairwise(["", *words]) if word != previous_word)
    if len(name) > _MAX_NAME_LENGTH:
        name = name[: _MAX_NAME_LENGTH + 1].rpartition("-")[0] or name[:_MAX_NAME_LENGTH]
    return name


def summarize_command(words: Sequence[str]) -> CommandSummary:
    simple_commands = list(_iter_simple_commands(words))
    main_commands = filterfalse(_is_setup_command, simple_commands)
    program, *arguments = next(main_commands, simple_commands[-1] if simple_commands else [""])
    path = PurePosixPath(program)
    cd_targets = [argv[1] for argv in simple_commands if argv[0] == "cd" and len(argv) > 1]
    directories = PurePosixPath(*cd_targets, path.parent).parts
    distinctive_directories = filterfalse(_COMMON_DIRECTORIES.fullmatch, reversed(directories))
    directory_hint = slugify_name(next(distinctive_directories, ""))
    stem, argument_summary = _SCRIPT_EXTENSION.sub("", path.name), _summarize_arguments(arguments)
    if _GENERIC_NAMES.fullmatch(stem):
        if len(slugify_name(argument_summary).split("-")) > 2:
            stem = ""
        else:
            stem = directory_hint if argument_summary else f"{directory_hint} {stem}"
    name = slugify_name(f"{stem} {argument_summary}") or "job"
    return CommandSummary(name, program, directory_hint)


def _is_setup_command(simple_command: Sequence[str]) -> bool:
    return bool(_SETUP_COMMANDS.fullmatch(PurePosixPath(simple_command[0]).name or "."))


def _iter_simple_commands(words: Sequence[str], depth: int = 0) -> Iterator[list[str]]:
    """Yield each simple command in `words`, without redirections and launcher prefixes."""
    simple_command: list[str] = []
    remaining_words = iter([*words, ";"])
    for word in remaining_words:
        if re.fullmatch(r"&?[<>]+[&|]?", word):
            if simple_command and simple_command[-1].isdecimal():
                simple_command.pop()
            if next(remaining_words, ";") != ";":
                continue
        elif not (re.fullmatch(r"[;&|()]+|\}", word) or word.startswith("#")):
            simple_command.append(word)
            continue
        yield from _strip_launchers(simple_command, depth)
        simple_command = []
        if word.startswith("#"):
            return


def _strip_launchers(simple_command: list[str], depth: int) -> Iterator[list[str]]:
    while simple_command and _ASSIGNMENT.match(simple_command[0]):
        simple_command = simple_command[1:]
    if not simple_command:
        return
    name, remaining_words = PurePosixPath(simple_command[0]).name, simple_command[1:]
    is_interpreter = _INTERPRETERS.fullmatch(name)
    if depth == _MAX_NESTING_DEPTH:
        remaining_words = []
    elif _PROJECT_RUNNERS.fullmatch(name) and remaining_words[:1] in (["run"], ["exec"]):
        remaining_words = remaining_words[1:]
    elif is_interpreter or name in _LAUNCHERS:
        operand_count = int(name in _LAUNCHERS_WITH_OPERAND)
        while remaining_words and (remaining_words[0].startswith("-") or operand_count):
            word, *remaining_words = remaining_words
            if not word.startswith("-"):
                operand_count -= 1
            elif word in _LAUNCHERS.get(name, "-d -W -X -cp").split():
                remaining_words = remaining_words[1:]
            elif remaining_words and _is_shell_command_option(name, word):
                yield from _iter_simple_commands(split_shell_words(remaining_words[0]), depth + 1)
                return
            elif is_interpreter and _is_inline_script_option(name, word):
                # Debian packages use an inline script to sleep.
                yield ["sleep" if "sleep" in "".join(remaining_words) else simple_command[0]]
                return
    else:
        remaining_words = []
    yield from _strip_launchers(remaining_words, depth + 1) if remaining_words else [simple_command]


def _is_shell_command_option(program: str, option: str) -> bool:
    accepts_shell_command = program in ("flock", "su") or SHELLS.fullmatch(program)
    return bool(accepts_shell_command and re.fullmatch(r"-[a-z]*c", option))


def _is_inline_script_option(interpreter: str, option: str) -> bool:
    return not SHELLS.fullmatch(interpreter) and bool(re.fullmatch(r"-\w?[ceEr]", option))


def _summarize_arguments(arguments: Sequence[str]) -> str:
    """Return the safe subcommands in `arguments`, else the first option, else a file or host."""
    subcommands: list[str] = []
    options: list[str] = []
    locations: list[str] = []
    for previous_word, word in pairwise(["", *arguments]):
        is_option_value = previous_word.startswith("-") and "=" not in previous_word
        if _SENSITIVE_WORD.search(previous_word) and "=" not in previous_word:
            continue
        if word.startswith("--"):
            option, equals, value = word[2:].partition("=")
            if not equals:
                options.append(option)
            elif _NAMING_OPTIONS.fullmatch(option):
                subcommands.append(value)
        elif url := _URL.match(word):
            locations.append(url[1])
        elif word.startswith(("/", "~/", "./")):
            locations.append(PurePosixPath(word).name)
        elif not is_option_value or _NAMING_OPTIONS.fullmatch(previous_word[2:]):
            subcommands.append(word if re.fullmatch(r"[\w-]+(:[a-z_-]+)*", word) else "")
    for words, max_count in ((subcommands, _MAX_NAME_ARGUMENTS), (options, 1), (locations, 1)):
        if safe_words := list(filter(_is_safe_word, words))[:max_count]:
            return " ".join(safe_words)
    return ""


def _is_safe_word(word: str) -> bool:
    if _SENSITIVE_WORD.search(word) or _IGNORED_ARGUMENTS.fullmatch(word):
        return False
    return all(map(_SAFE_WORD_PART.fullmatch, re.split(r"[-_:.]", word)))
