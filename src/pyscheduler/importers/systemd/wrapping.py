"""Generate systemd drop-ins that run a service's commands under `pysched exec`."""

import pwd
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pyscheduler.importers.exec_wrapper import (
    CannotWrapError,
    ExecWrapper,
    WrapResult,
    find_exec_invocation,
)
from pyscheduler.importers.host import get_traversed_paths
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.importers.shell_commands import split_shell_words
from pyscheduler.importers.systemd.exit_statuses import read_success_exit_codes
from pyscheduler.importers.systemd.jobs import TimerImportResult
from pyscheduler.importers.systemd.unit_files import Unit

# Drop-ins apply in file name order, and this one must sort after override.conf.
DROP_IN_NAME = "zz-pysched.conf"

_WORD = re.compile(r"""(?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')+|\S""")
_PREFIXES = re.compile(r"""(["']?)([-@:+!|]*)(.*)""")
_SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_HOME_DIRECTORIES = ("/home", "/root", "/run/user")
_TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp")
# If any of these is set, it is impossible to verify that the service can start pysched.
_FILESYSTEM_ISOLATION_KEYS = (
    "RootDirectory",
    "RootImage",
    "TemporaryFileSystem",
    "NoExecPaths",
    "ExecSearchPath",
)
# With any of these, the command has to be the unit's main process.
_MAIN_PROCESS_KEYS = ("WatchdogSec", "PrivatePIDs", "Sockets", "OpenFile")
# The first uid of the range that DynamicUser= allocates from. It is in no group.
_DYNAMIC_ACCOUNT = pwd.struct_passwd(("a dynamic user", "", 61184, 61184, "", "/", ""))
_MEMORY_LIMIT_KEYS = ("MemoryMax", "MemoryLimit", "LimitAS")
_MIN_MEMORY_LIMIT_BYTES = 256 * 2**20  # the wrapper's interpreter counts against the limit


def wrap_services(import_result: TimerImportResult, wrapper: ExecWrapper) -> WrapResult:
    wrap_result = WrapResult()
    for imported_job in import_result.jobs:
        if not (service := import_result.services[imported_job.name]):
            wrap_result.unwrapped.append(
                ImportDiagnostic(imported_job.location, 0, "the timer's service was not found")
            )
            continue
        # Ignore the generated drop-in, so that rewrapping picks up edits to the original commands.
        settings = [
            setting for setting in service.settings if Path(setting.file).name != DROP_IN_NAME
        ]
        service, file = replace(service, settings=settings), str(service.path)
        exec_starts = [setting.value for setting in service.get_settings("Service", "ExecStart")]
        if any(find_exec_invocation(split_shell_words(exec_start)) for exec_start in exec_starts):
            wrap_result.already_wrapped_count += 1
            continue
        commands = [
            command for exec_start in exec_starts for command in _split_commands(exec_start)
        ]
        try:
            text = _format_drop_in(service, commands, imported_job.name, imported_job.user, wrapper)
        except CannotWrapError as error:
            wrap_result.unwrapped.append(ImportDiagnostic(file, 0, str(error)))
            continue
        wrap_result.files[f"{service.name}.d/{DROP_IN_NAME}"] = text
        wrap_result.wrapped_count += 1
        wrap_result.notes += (
            ImportDiagnostic(file, 0, note) for note in _iter_service_notes(service, len(commands))
        )
    return wrap_result


def _split_commands(value: str) -> Iterator[str]:
    """Split an `ExecStart` value at each standalone `;`, leaving expansion to systemd."""
    words: list[str] = []
    for word in [*_WORD.findall(value), ";"]:
        if word != ";":
            words.append(word)
        elif words:
            yield " ".join(words)
            words = []


def _format_drop_in(
    service: Unit, commands: list[str], job_name: str, user: str, wrapper: ExecWrapper
) -> str:
    if not commands:
        raise CannotWrapError("the service has no ExecStart=")
    _check_can_start(service, wrapper)
    environment = " ".join(
        setting.value for setting in service.get_settings("Service", "Environment")
    )
    variables = re.findall(r"(\w+)=", environment)
    if service.get_settings("Service", "EnvironmentFile", "PassEnvironment"):
        variables += ["PATH", "PYTHONHOME"]  # any variable may be set, now or after an edit
    words = wrapper.build_arguments(job_name, user, variables, _build_exec_options(service))
    if re.search(r"""["'\\$]""", words[0]):
        raise CannotWrapError(
            f"systemd cannot start {words[0]}; "
            "install pysched at a path without quotes, backslashes or $"
        )
    lines = ["[Service]", "ExecStart="]
    for command in commands:
        quote, prefixes, command_text = next(_PREFIXES.finditer(command)).groups()
        if unsupported_prefix := re.search("[@|]", prefixes):
            raise CannotWrapError(
                f"a command with the prefix {unsupported_prefix[0]} cannot be wrapped"
            )
        if re.match(r"[\w.-]+/", command_text):
            raise CannotWrapError("systemd rejects a program path unless it starts with /")
        program = command_text.partition(" ")[0]
        if "PATH" in variables and re.fullmatch(r"[\w.+-]+", program):
            # systemd resolves a bare name in its fixed search path; pysched would use PATH.
            program_path = shutil.which(program, path=_SEARCH_PATH) or program
            command_text = program_path + command_text.removeprefix(program)
        quoted_words = [
            _quote_word(word if ":" in prefixes else word.replace("$", "$$")) for word in words
        ]
        if job_name.endswith("@"):
            quoted_words[-2] += "%i"
        lines.append(f"ExecStart={prefixes}{' '.join(quoted_words)} {quote}{command_text}")
    if _has_read_only_paths(service):
        lines.append(f"ReadWritePaths={_quote_word(f'-{wrapper.store_path.parent}')}")
    return "".join(f"{line}\n" for line in lines)


def _build_exec_options(service: Unit) -> list[str]:
    options = []
    if service.get_value("Service", "KillMode") in ("", "control-group"):
        options.append("--cgroup-signals")
    if exit_codes := read_success_exit_codes(service):
        options += ["--success-exit-codes", ",".join(map(str, exit_codes))]
    return options


def _quote_word(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w./@:%+,-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'


def _check_can_start(service: Unit, wrapper: ExecWrapper) -> None:
    def get_service_value(key: str) -> str:
        return service.get_value("Service", key)

    if get_service_value("Type") not in ("", "oneshot", "simple", "exec", "idle"):
        raise CannotWrapError(
            f"with Type={get_service_value('Type')}, systemd must start the command itself"
        )
    for key in _MAIN_PROCESS_KEYS:
        if service.is_flag_set("Service", key):
            raise CannotWrapError(f"with {key}=, systemd must start the command itself")
    if get_service_value("NotifyAccess") in ("main", "exec"):
        raise CannotWrapError("with NotifyAccess=, systemd must start the command itself")
    for key in _MEMORY_LIMIT_KEYS:
        limit = re.match(r"([0-9]{1,15})([KMG]?)(?::|$)", get_service_value(key))
        if (
            limit
            and int(limit[1]) * 1024 ** " KMG".index(limit[2] or " ") < _MIN_MEMORY_LIMIT_BYTES
        ):
            raise CannotWrapError(f"{key}= is under 256M, and pysched would count against it")
    if service.is_flag_set("Service", "DynamicUser"):
        wrapper.check_access(_DYNAMIC_ACCOUNT)
    for key in filter(get_service_value, _FILESYSTEM_ISOLATION_KEYS):
        raise CannotWrapError(
            f"{key}= changes which programs the service can start; add `pysched exec` manually"
        )
    # A filtered system call kills the process, and the wrapper calls fchown(2) and starts threads.
    filters = {setting.value for setting in service.get_settings("Service", "SystemCallFilter")}
    if filters - {"@system-service"} and get_service_value("SystemCallErrorNumber") in ("", "kill"):
        raise CannotWrapError("SystemCallFilter= may kill pysched; set SystemCallErrorNumber=EPERM")
    for key, directory in _iter_hidden_directories(service):
        if any(Path(directory) in get_traversed_paths(path) for path in wrapper.required_paths):
            raise CannotWrapError(
                f"{key}= hides pysched from the service; install pysched outside {directory}"
            )
        if Path(directory) in get_traversed_paths(wrapper.store_path):
            raise CannotWrapError(
                f"{key}= hides the store from the service; pass a --store outside {directory}"
            )


def _iter_hidden_directories(service: Unit) -> Iterator[tuple[str, str]]:
    is_home_hidden = service.get_value("Service", "ProtectHome") != "read-only"
    if is_home_hidden and service.is_flag_set("Service", "ProtectHome"):
        yield from (("ProtectHome", directory) for directory in _HOME_DIRECTORIES)
    for key in ("PrivateTmp", "DynamicUser"):
        if service.is_flag_set("Service", key):
            yield from ((key, directory) for directory in _TEMPORARY_DIRECTORIES)
    for setting in service.get_settings("Service", "InaccessiblePaths"):
        yield from ((setting.key, path.lstrip("-+")) for path in split_shell_words(setting.value))


def _has_read_only_paths(service: Unit) -> bool:
    keys = ("ProtectSystem", "ProtectHome", "DynamicUser", "ReadOnlyPaths")
    return any(service.is_flag_set("Service", key) for key in keys)


def _iter_service_notes(service: Unit, command_count: int) -> Iterator[str]:
    if command_count > 1:
        yield f"its {command_count} commands are recorded as {command_count} attempts at one run"
    if service.is_flag_set("Service", "DynamicUser"):
        yield "with DynamicUser=, recording requires the store's group in SupplementaryGroups="
