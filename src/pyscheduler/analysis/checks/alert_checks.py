"""The check for alert channels that are slow or down."""

from collections.abc import Iterator

from pyscheduler.analysis.causes import SystemCause
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.store.snapshots.alert_queries import read_undelivered_events

_MAX_PENDING_SECONDS = 60
_CRITICAL_AFTER_SECONDS = 300  # so that it reaches a paging channel that still works


def get_channel_key(channel_name: str) -> str:
    """Return the key of the problem that a channel's undelivered events cause."""
    return f"alerts:{channel_name}"


def check_alert_channels(forecaster: StoreForecaster) -> Iterator[SystemCause]:
    if not (channels := forecaster.config.alerts):
        return
    now = forecaster.now
    for row in read_undelivered_events(forecaster.snapshot, now - _MAX_PENDING_SECONDS):
        if row.channel in channels:
            reason = f": {row.error}" if row.error else ""
            yield SystemCause(
                get_channel_key(row.channel),
                "alert_undelivered",
                (f"alerts to {row.channel} are undelivered since ", row.at, reason),
                row.at,
                is_critical=now - row.at >= _CRITICAL_AFTER_SECONDS,
            )
