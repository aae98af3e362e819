"""The JSON form of a critical path."""

from datetime import date, datetime
from math import inf

from msgspec import Struct

from pyscheduler.analysis.insights.critical_path import compute_critical_path
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.reports.forecast import round_seconds
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import State
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime


class UpstreamReport(Struct, frozen=True):
    job: str
    run_date: date
    state: State
    start: datetime
    finish: datetime
    critical: bool
    slack: float | None  # seconds before it delays the explained run; None if it cannot
    deadline_slack: float | None  # seconds before it breaks any deadline downstream
    parents: list[str]


def build_upstream_reports(forecaster: StoreForecaster, entry: Entry) -> list[UpstreamReport]:
    """Return the transitive upstreams of `entry`, by start time."""
    return [
        UpstreamReport(
            node.entry.job,
            node.entry.run_date,
            node.entry.state,
            to_utc_datetime(node.entry.start),
            to_utc_datetime(node.entry.finish),
            node.is_critical,
            None if node.slack == inf else round_seconds(node.slack),
            round_seconds(forecaster.analyzer.compute_slack(node.entry)),
            list(dict.fromkeys(edge.job for edge in node.parents)),
        )
        for node in compute_critical_path(forecaster, entry)[:-1]
    ]
