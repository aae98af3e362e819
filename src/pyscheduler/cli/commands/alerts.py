"""`pysched alerts`: list the outbox, or test the channels."""

import signal
import sys
import time
from contextlib import closing

import click
import msgspec

from pyscheduler.alerts.events import build_plain_event, create_alert_id
from pyscheduler.alerts.notifiers import build_notifier
from pyscheduler.alerts.outbox import decode_event
from pyscheduler.alerts.service import AlertService
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json_list, print_line, print_log_line
from pyscheduler.cli.table import Row, Table, print_wrapped
from pyscheduler.errors import DeliveryError, PyschedError
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.store.snapshots.alert_queries import read_all_events
from pyscheduler.store.tables.alerts import OutboxRow
from pyscheduler.workspace.background_process import exit_with_parent
from pyscheduler.workspace.name_lookup import validate_names
from pyscheduler.workspace.workspace import Workspace

_STATE_STYLES = {"sent": "green", "pending": "yellow", "cancelled": "dim"}


@click.command("alerts")
@click.option(
    "--test",
    "test_name",
    metavar="[NAME]",
    is_flag=False,
    flag_value="",
    help="Send a test alert to this channel, or to all. Exits 1 if it fails.",
)
@click.option("--background", is_flag=True, hidden=True)  # set by the daemon
@options.json_option
@options.add_workspace_options
def alerts_command(
    test_name: str | None, background: bool, as_json: bool, workspace: Workspace
) -> None:
    """List the alerts that were sent and those that are pending.

    The daemon and the tick send them.
    """
    options.require_config(workspace)
    if background:
        with closing(AlertService(workspace, print_log_line)) as service:
            signal.signal(signal.SIGTERM, lambda *_: service.stop())
            exit_with_parent()
            service.run()
    elif test_name is not None:
        _test_channels(workspace, test_name, as_json)
    else:
        _list_events(workspace, as_json)


def _test_channels(workspace: Workspace, name: str, as_json: bool) -> None:
    if not (channels := workspace.config.alerts):
        raise PyschedError(f"{workspace.config_path} has no alerts; add `alerts: {{NAME: URL}}`")
    validate_names("alert channel", [name] if name else [], channels)
    errors = {name: _send_test(workspace, name) for name in ([name] if name else channels)}
    if as_json:
        print_json_list(
            {"channel": name, "ok": error is None, "error": error} for name, error in errors.items()
        )
    else:
        for name, error in errors.items():
            print_wrapped(f"{name}: {error or 'sent'}", "red" if error else "green")
    sys.exit(any(errors.values()))


def _send_test(workspace: Workspace, name: str) -> str | None:
    """Return the error message, or None if the channel accepted the test."""
    notifier = build_notifier(workspace.config.alerts[name], workspace.store_path)
    summary = f"this is a test of the pysched alert channel {name}"
    event = build_plain_event(create_alert_id(), "opened", "warning", "test", summary, time.time())
    try:
        notifier.send_alert(event)
        if notifier.is_paging:  # leave no incident open
            notifier.send_alert(msgspec.structs.replace(event, event="resolved"))
    except DeliveryError as error:
        return str(error)
    return None


def _list_events(workspace: Workspace, as_json: bool) -> None:
    with workspace.open_forecaster() as forecaster:
        rows = read_all_events(forecaster.snapshot)
    zone = workspace.config.zone
    if as_json:
        print_json_list(map(_build_report, rows))
    elif rows:
        time_formatter = TimeFormatter(zone, forecaster.now)
        print_line(f"Times are in {zone}")
        print_line()
        table = Table("TIME", "CHANNEL", "STATE", "EVENT", "SUMMARY")
        table.print_rows(_build_row(row, time_formatter) for row in rows)
    elif workspace.config.alerts:
        print_line("No alerts so far. `pysched alerts --test` sends a test.")
    else:
        print_line("No alert channels. Add `alerts: {NAME: URL}` to the config.")


def _get_delivery_state(row: OutboxRow) -> str:
    return "pending" if row.closed_at is None else "cancelled" if row.error else "sent"


def _build_report(row: OutboxRow) -> dict[str, object]:
    state = _get_delivery_state(row)
    return {
        "channel": row.channel,
        "state": state,
        "attempts": row.attempts,
        "sent_at": to_utc_datetime(row.closed_at or 0) if state == "sent" else None,
        "error": row.error,
        **msgspec.structs.asdict(decode_event(row.payload)),
    }


def _build_row(row: OutboxRow, time_formatter: TimeFormatter) -> Row:
    event, state = decode_event(row.payload), _get_delivery_state(row)
    return (
        (time_formatter.format_time(row.at), ""),
        (row.channel, ""),
        (state, _STATE_STYLES[state]),
        (event.event, ""),
        (f"{row.error}; {event.summary}" if row.error else event.summary, ""),
    )
