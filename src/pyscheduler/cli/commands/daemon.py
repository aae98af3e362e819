"""`pysched daemon`: a long-running process that starts jobs on schedule."""

import signal
from datetime import datetime

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import print_log_line
from pyscheduler.cli.table_cells import build_run_notes
from pyscheduler.runner.daemon import Daemon
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import format_duration
from pyscheduler.text import format_count
from pyscheduler.workspace.background_process import keep_running
from pyscheduler.workspace.background_sync import sync_continuously
from pyscheduler.workspace.workspace import Workspace

_ALERT_EXIT_TIMEOUT_SECONDS = 10  # to record a send in progress before a service manager kills it


@click.command("daemon")
@options.add_workspace_options
def daemon_command(workspace: Workspace) -> None:
    """Run continuously, start jobs on schedule, and send alerts.

    It reloads the config when the file changes. Active runs continue after it is stopped.
    """
    options.require_config(workspace)

    def log_message(text: str) -> None:
        print_log_line(f"{datetime.now(daemon.config.zone):%Y-%m-%d %H:%M:%S}  {text}")

    def log_run(run: Run) -> None:
        description: str = "started" if run.finished is None else run.state
        # The `reason` of a timeout already includes the duration.
        if run.finished is not None and run.state not in ("skipped", "timeout"):
            description += f" after {format_duration(run.finished - run.started)}"
        log_message("; ".join([f"{run.job}: {description}", *build_run_notes(run, daemon.config)]))

    config = workspace.config
    if config.alerts:
        from pyscheduler.alerts.notifiers import check_channels

        check_channels(config, require_variables=True)
    daemon = Daemon(config, workspace.store_path, report_run=log_run, log_message=log_message)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: daemon.stop())
    # Ignore SIGHUP: the config reloads automatically, and the daemon must outlive its terminal.
    signal.signal(signal.SIGHUP, lambda *_: None)
    external_count = sum(job.external for job in config.jobs.values())
    jobs_text = format_count(len(config.jobs) - external_count, "job")
    if external_count:
        jobs_text += f" and monitoring {external_count:,}"
    log_message(f"running {jobs_text} from {config.path}; times are in {config.zone}")

    def get_alert_arguments() -> list[str] | None:
        return ["alerts", *workspace.sync_arguments] if daemon.config.has_alerting else None

    with (
        sync_continuously(workspace, lambda: daemon.config, log_message),
        keep_running(get_alert_arguments, log_message, _ALERT_EXIT_TIMEOUT_SECONDS),
    ):
        daemon.run()
    log_message("stopped; active runs continue")
