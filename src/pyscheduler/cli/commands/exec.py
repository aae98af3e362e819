"""Help and usage errors for `pysched exec`. `exec_fast_path` handles valid command lines."""

import click

from pyscheduler.cli.options import add_workspace_options, complete_jobs
from pyscheduler.runner.wrapper.options import parse_exit_codes


@click.command("exec")
@click.argument("job", shell_complete=complete_jobs)
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
@click.option(
    "--success-exit-codes", metavar="N,...", help="Exit statuses besides 0 that are a success."
)
@click.option(
    "--exclude-sleep",
    is_flag=True,
    help="Start the run after the random sleep at the start of a `sh -c` script.",
)
@click.option(
    "--cgroup-signals",
    is_flag=True,
    help="Do not forward the parent's signals: systemd sends them to the command too.",
)
@add_workspace_options
def exec_command(
    job: str, words: tuple[str, ...], success_exit_codes: str | None, **_: object
) -> None:
    """Run a command, and record it as a run of JOB.

    Put it in front of a crontab line. The command keeps its input, output, signals and exit
    status, and runs even if the config or the store is broken. JOB need not be in a config.

    \b
      15 2 * * *  pysched exec backup -- /usr/local/bin/backup --full
    """
    if success_exit_codes is not None and parse_exit_codes(success_exit_codes) is None:
        raise click.UsageError(
            f"--success-exit-codes takes numbers up to 255, like 24,75; got {success_exit_codes!r}"
        )
    if not job.strip():
        raise click.UsageError(f"JOB must not be blank, got {job!r}")
    if not words:
        raise click.UsageError("missing COMMAND; expected: pysched exec JOB -- COMMAND...")
    raise click.UsageError("put -- between the job and its command: pysched exec JOB -- COMMAND...")
