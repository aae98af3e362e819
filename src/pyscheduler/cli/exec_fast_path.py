"""`pysched exec` without click, whose import time would be added to every wrapped cron job."""

import os
from collections.abc import Sequence

from pyscheduler.runner.wrapper.main import run_and_record
from pyscheduler.runner.wrapper.options import ExecOptions, parse_exit_codes
from pyscheduler.runner.wrapper.settings import ExecSettings

_OPTIONS = {
    "-c": "config",
    "--config": "config",
    "--store": "store",
    "--success-exit-codes": "success_exit_codes",
}
_FLAGS = ("--exclude-sleep", "--cgroup-signals")


def exec_if_valid(argv: Sequence[str]) -> None:
    """Run the job and exit. Return only if `argv` requests help or is invalid."""
    if parsed := parse_exec_arguments(argv):
        job, command, options = parsed
        exit_codes = parse_exit_codes(options.get("success_exit_codes", ""))
        if exit_codes is not None or "success_exit_codes" not in options:
            run_and_record(
                os.fsencode(job).decode(errors="replace"),
                command,
                ExecSettings(options.get("config"), options.get("store")),
                ExecOptions(
                    exit_codes,
                    excludes_sleep="--exclude-sleep" in options,
                    has_cgroup_signals="--cgroup-signals" in options,
                ),
            )


def parse_exec_arguments(argv: Sequence[str]) -> tuple[str, Sequence[str], dict[str, str]] | None:
    """Parse `[OPTIONS] JOB [OPTIONS] -- COMMAND…` into `(job, command, options)`, or None."""
    if "--" not in argv:
        return None
    separator_index = argv.index("--")
    arguments, command = iter(argv[:separator_index]), argv[separator_index + 1 :]
    jobs, options = [], {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if argument in _OPTIONS and (next_argument := next(arguments, None)) is not None:
            options[_OPTIONS[argument]] = next_argument
        elif argument in _FLAGS:
            options[argument] = ""
        elif equals and name.startswith("--") and name in _OPTIONS:
            options[_OPTIONS[name]] = value
        elif argument.startswith("-c") and argument != "-c":
            options["config"] = argument.removeprefix("-c")
        elif argument.startswith("-"):
            return None
        else:
            jobs.append(argument)
    return (jobs[0], command, options) if len(jobs) == 1 and jobs[0].strip() and command else None
