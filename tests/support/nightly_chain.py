"""A nightly dependency chain with a deadline, and nine days of successful runs."""

from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.schedule.model.events import Event
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.store.tables.events import insert_event
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import write_project

CHAIN_CONFIG = """\
timezone: Europe/Berlin
defaults: {external: true}
jobs:
  dump: {schedule: "0 1 * * *"}
  index: {depends_on: dump}
  report: {depends_on: index, deadline: "03:30"}
"""


def build_daily_run_rows(job, start, finish):
    """Return CSV rows for a success on each of 1 to 9 June 2025.

    Tests use the night of the 10th.
    """
    return [f"{job},2025-06-0{day} {start},2025-06-0{day} {finish},success" for day in range(1, 10)]


def build_run_row(job, start, finish="", state="success", exit_code=""):
    end = finish and add_default_date(finish)
    return f"{job},{add_default_date(start)},{end},{state if finish else 'running'},{exit_code}"


def add_default_date(time_text):
    return time_text if "-" in time_text else f"2025-06-10 {time_text}"


def build_now_option(time_text):
    return "--now", add_default_date(time_text)


def parse_local_time(time_text):
    return parse_time_expression(add_default_date(time_text), 0, Workspace().config.zone)


SUCCESSFUL_RUN_ROWS = [
    *build_daily_run_rows("dump", "01:00", "02:00"),
    *build_daily_run_rows("index", "02:00", "02:10"),
    *build_daily_run_rows("report", "02:10", "02:40"),
]


def write_chain_project(*runs, extra_jobs=""):
    return write_project(CHAIN_CONFIG + extra_jobs, *SUCCESSFUL_RUN_ROWS, *runs)


def insert_operator_event(kind, job, time_text, **fields):
    with open_for_writing(Workspace().store_path) as connection:
        insert_event(connection, Event(kind, job, parse_local_time(time_text), "ops", **fields))


def get_problems_at(time_text):
    with open_monitor(Workspace(), parse_local_time(time_text)) as monitor:
        return monitor.get_problems()


def format_problems_at(time_text):
    time_formatter = TimeFormatter(Workspace().config.zone, parse_local_time(time_text))
    return [problem.format_sentence(time_formatter) for problem in get_problems_at(time_text)]
