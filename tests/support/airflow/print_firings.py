"""Print the firings that Airflow's own timetable classes compute. Run it with Airflow's Python.

Standard input is a JSON list of `[expression, zone, after, until]`.
"""

import json
import sys

import pendulum
from airflow.timetables.base import TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable

MARGIN_SECONDS = 4 * 3600  # starting exactly at a transition is a special case in Airflow


def compute_firings(timetable, after, until, is_interval):
    earliest = pendulum.from_timestamp(after - MARGIN_SECONDS)
    if is_interval:  # its first run is at the end of the first whole interval
        earliest = timetable._get_prev(earliest)
    restriction, interval, firings = TimeRestriction(earliest, None, catchup=True), None, []
    while True:
        info = timetable.next_dagrun_info(
            last_automated_data_interval=interval, restriction=restriction
        )
        if info.run_after.timestamp() > until:
            return [firing for firing in firings if firing > after]
        interval = info.data_interval
        firings.append(int(info.run_after.timestamp()))


results = [
    [
        compute_firings(CronTriggerTimetable(expression, timezone=zone), *window, False),
        compute_firings(CronDataIntervalTimetable(expression, zone), *window, True),
    ]
    for expression, zone, *window in json.load(sys.stdin)
]
print(json.dumps(results))
