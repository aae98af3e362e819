"""Build and detect the `pysched exec` command prefix, and select the store that it writes to."""

import os
import pwd
import shlex
import stat
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import pyscheduler
from pyscheduler.config.paths import find_store, get_user_directory
from pyscheduler.errors import PyschedError
from pyscheduler.importers.host import find_account, has_permission, is_current_user
from pyscheduler.importers.results import ImportDiagnostic, ImportResult

SHARED_STORE_PATH = Path("/var/lib/pysched/runs.db")
# When set for the job's own Python, variables with this prefix could break the wrapper's.
PYTHON_VARIABLE_PREFIX = "PYTHON"
_EXEC_FLAGS = ("--exclude-sleep", "--cgroup-signals")


class CannotWrapError(PyschedError):
    """Wrapping could break the job, so its command is left unchanged."""


@dataclass
class WrapResult:
    files: dict[str, str] = field(default_factory=dict)  # relative path -> content
    wrapped_count: int = 0
    already_wrapped_count: int = 0
    unwrapped: list[ImportDiagnostic] = field(default_factory=list)
    notes: list[ImportDiagnostic] = field(default_factory=list)


@dataclass(frozen=True)
class ExecWrapper:
    """Builder of `pysched exec` prefixes.

    All paths are absolute, because cron and systemd set their own PATH, HOME and working directory.
    """

    store_path: Path
    script_path: Path | None
    python_path: Path

    @classmethod
    def from_installation(cls, store_path: Path) -> Self:
        if not str(store_path).isprintable():
            raise PyschedError(
                f"store path {str(store_path)!r} has unprintable characters; set --store to another"
            )
        # Do not resolve symlinks: ~/.local/bin/pysched outlives the environment that it points to.
        python_path = Path(sys.executable)
        candidate_paths = (Path(os.path.abspath(sys.argv[0])), python_path.with_name("pysched"))
        scripts = (path for path in candidate_paths if path.name == "pysched" and path.is_file())
        return cls(store_path, next(scripts, None), python_path)

    @property
    def required_paths(self) -> list[Path]:
        """Paths that a job's user must be able to read in order to start pysched."""
        package = Path(pyscheduler.__file__).parent
        return [*filter(None, [self.script_path]), self.python_path, Path(sys.base_prefix), package]

    def check_access(self, account: pwd.struct_passwd) -> None:
        for path in self.required_paths:
            if not has_permission(account, path, os.R_OK | os.X_OK):
                raise CannotWrapError(
                    f"{account.pw_name} cannot run {path}; "
                    "install pysched and its Python outside any home directory"
                )

    def build_arguments(
        self, job_name: str, user: str, variables: Collection[str], options: Sequence[str] = ()
    ) -> list[str]:
        """Return the arguments through `--` for a job that runs as `user` with `variables` set."""
        if user_account := find_account(user):
            self.check_access(user_account)
        program = [str(self.script_path)]
        if not self.script_path or any(
            name.startswith(PYTHON_VARIABLE_PREFIX) for name in variables
        ):
            program = [str(self.python_path), "-EPm", "pyscheduler"]
        return [*program, "exec", "--store", str(self.store_path), *options, job_name, "--"]


class ExecInvocation(NamedTuple):
    job: str
    options: dict[str, str]
    command: Sequence[str]

    def find_store_path(self, *, is_local: bool) -> Path | None:
        """Return the store's path, or None if it depends on the job's cwd or environment.

        The config that `-c` names is read only if the job `is_local`.
        """
        options = self.options
        path = options.get("--store") or options.get("--config") or options.get("-c") or ""
        if not os.path.isabs(path) or "$" in path:
            return None
        if "--store" in options:
            return Path(path)
        return find_store(path) if is_local else None


def find_exec_invocation(words: Sequence[str]) -> ExecInvocation | None:
    """Return the first `pysched exec` invocation in `words`, generated or handwritten, or None."""
    for index, (program, subcommand) in enumerate(pairwise(words)):
        if subcommand != "exec" or os.path.basename(program) not in ("pysched", "pyscheduler"):
            continue
        remaining_words, jobs, options = iter(words[index + 2 :]), [], {}
        for word in remaining_words:
            if word == "--":
                break
            if word in _EXEC_FLAGS:
                continue
            if word.startswith("-"):
                option, _, value = word.partition("=") if word[1:2] == "-" else ("-c", "", word[2:])
                options[option] = value or next(remaining_words, "")
            else:
                jobs.append(word)
        if len(jobs) == 1 and jobs[0].strip() and (command := list(remaining_words)):
            return ExecInvocation(jobs[0], options, command)
    return None


def choose_store_path(import_result: ImportResult, config_store_path: Path | None) -> Path:
    """Return the store path for both the config and `--wrap`.

    The result depends neither on which is generated first nor on the working directory.
    """
    if import_result.store_paths and config_store_path not in import_result.store_paths:
        return import_result.store_paths[0]
    if config_store_path:
        return config_store_path
    if all(map(is_current_user, import_result.users)):
        return get_user_directory("data") / "runs.db"
    return SHARED_STORE_PATH


def build_sharing_instructions(users: Collection[str], store_path: Path) -> list[str]:
    """Return instructions that let all `users` write to `store_path`, or [] if they already can."""
    if all(map(is_current_user, users)):
        return []
    directory = store_path.parent
    denied_users = sorted(user for user in users if not _can_write_store(user, store_path))
    if not denied_users:
        return []
    problem = f"Runs as {', '.join(denied_users)} cannot be recorded in {store_path} yet."
    # Never suggest group access to a home directory, or to one that contains unrelated files.
    if directory.is_relative_to(Path.home()) or _has_unrelated_files(store_path):
        return [f"{problem} Use a dedicated directory, such as --store {SHARED_STORE_PATH}"]
    quoted_directory = shlex.quote(str(directory))
    permissions_command = (
        f"  sudo chgrp -R pysched {quoted_directory} && sudo chmod -R g+rwX {quoted_directory}"
    )
    members = [shlex.quote(user) for user in denied_users if user not in ("root", "0")]
    return [
        f"{problem} The jobs will still run. To record them:",
        "  sudo groupadd -f pysched",
        f"  sudo install -d -g pysched -m 2770 {quoted_directory}",
        *([permissions_command] if store_path.exists() else []),
        *(f"  sudo usermod -aG pysched {member}" for member in members),
        '  sudo usermod -aG pysched "$USER"  # to see the timeline, from your next login',
    ]


def _has_unrelated_files(store_path: Path) -> bool:
    try:
        return any(not name.startswith(store_path.name) for name in os.listdir(store_path.parent))
    except OSError:
        return False


def _can_write_store(user: str, store_path: Path) -> bool:
    directory, user_account = store_path.parent, find_account(user)
    if not user_account or not has_permission(user_account, directory, os.W_OK | os.X_OK):
        return False
    if store_path.exists():
        return has_permission(user_account, store_path, os.R_OK | os.W_OK)
    # Without setgid, the first job to run would create a store that other users cannot write.
    return bool(directory.stat().st_mode & stat.S_ISGID)
