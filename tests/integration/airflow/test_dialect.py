"""`dialect: airflow` against Airflow's own timetable classes."""

import json
import os
import subprocess
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from pyscheduler.schedule.clocks import Cron
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from pyscheduler.schedule.timeutils.transitions import find_transitions
from tests.support.airflow.server import install_airflow
from tests.support.integration import REPOSITORY_DIRECTORY

YEAR_START = int(datetime(2027, 1, 1, tzinfo=UTC).timestamp())
# Among them a shift of 30 minutes, one of two hours, and two at midnight.
ZONES = "Europe/Berlin America/New_York Australia/Lord_Howe Antarctica/Troll America/Santiago"
ZONES += " America/Havana"
TIMES = [
    f"{minute} {hour} * * *"
    for minute in ("0", "30", "*/30", "15,40")
    for hour in ("*", "0-23", "*/2", "0", "1", "2", "3", "23", "1-3", "2,3", "1-23")
]
DAYS = ["*/2 * 1", "1-31 * 1", "13 * 5", "* * 7", "L * *", "* * 2#3", "* * 1/2", "*/2 * */2"]
DAYS += ["* jan,mar sat-sun", "1,15 * 0-6", "* * fri-mon", "* * L5"]


def test_dialect_matches_the_timetable_classes(tmp_path):
    cases = [
        (expression, zone, transition.instant - 5 * HOUR, transition.instant + 5 * HOUR)
        for zone in ZONES.split()
        for transition in find_transitions(ZoneInfo(zone), YEAR_START, YEAR_START + 365 * DAY)
        for expression in TIMES
    ]
    assert len(cases) == 12 * len(TIMES)
    cases += [
        (f"30 2 {days}", "Europe/Berlin", YEAR_START, YEAR_START + 100 * DAY) for days in DAYS
    ]
    script_path = REPOSITORY_DIRECTORY / "tests/support/airflow/print_firings.py"
    output = subprocess.check_output(
        [install_airflow() / "python", "-I", script_path],
        input=json.dumps(cases),
        text=True,
        env=os.environ | {"AIRFLOW_HOME": str(tmp_path)},
    )
    mismatches = []
    for case, results in zip(cases, json.loads(output.splitlines()[-1]), strict=True):
        expression, zone, after, until = case
        schedule = Schedule(Cron(expression, dialect="airflow"), timezone=zone)
        forward, backward = [after], [until + 1]
        while forward[-1] <= until:
            forward.append(schedule.first_after(forward[-1]))
        while backward[-1] > after:
            backward.append(schedule.last_until(backward[-1] - 1))
        # Where the gap is not one hour, the data-interval class departs from the trigger class.
        results = results[:1] if zone in ("Australia/Lord_Howe", "Antarctica/Troll") else results
        if not all(forward[1:-1] == backward[-2:0:-1] == result for result in results):
            mismatches.append((case, [set(forward[1:-1]) ^ set(result) for result in results]))
    assert not mismatches, "\n".join(map(str, mismatches))
