"""A month in which every job runs on time raises no problem, across a clock change and edits."""

from contextlib import closing
from datetime import datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.runner.retention import prune_expired_runs
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import write_transaction
from tests.support.configs import DAY, HOUR, MINUTE
from tests.support.monitored_simulation import MonitoredSimulation
from tests.support.recording import build_record
from tests.support.stress import SEEDS

# Each month contains one change of the clocks, at a time that the jobs below use.
MONTHS = [
    ("Europe/Berlin", 3, 15),
    ("Europe/Berlin", 10, 15),
    ("America/New_York", 3, 1),
    ("America/New_York", 10, 25),
]


def build_jobs():
    regions = [{"cron": f"30 {n} * * *", "params": {"region": n}} for n in (1, 2)]
    return {
        "dump": {"schedule": "30 2 * * *", "retries": 1},
        "index": {"depends_on": "dump"},
        "report": {"depends_on": "index", "deadline": "08:00"},
        "page": {"depends_on": [{"job": "dump", "on": "failure"}]},
        "export": {"schedule": {"clocks": regions}, "deadline": "1h"},
        "poll": {"schedule": "0 1-3,12 * * *"},
        "weekly": {"schedule": "0 5 * * sun", "depends_on": "dump"},
        "cron": {"schedule": "0 6 * * *", "external": True, "deadline": "1h"},
    }


def edit_jobs(jobs, random):
    match random.randrange(5):
        case 0:
            jobs[random.choice(list(jobs))]["description"] = str(random.random())
        case 1:
            jobs["poll"]["schedule"] = f"{random.randrange(60)} 1-3,{random.randint(8, 22)} * * *"
        case 2 if not jobs.pop("extra", None):
            jobs["extra"] = {"schedule": f"15 {random.randrange(24)} * * *"}
        case 3:
            jobs["cron"]["schedule"] = f"0 {random.randint(4, 22)} * * *"
        case 4:
            jobs["poll"]["enabled"] = not jobs["poll"].get("enabled", True)


def record_cron_run(simulation, started):
    record = build_record(
        str(started), job="cron", started_at=started + 1, finished_at=started + 20
    )
    with write_transaction(simulation.connection):
        save_record(simulation.connection, record | {"state": "success"})


@pytest.mark.parametrize("seed", SEEDS)
def test_healthy_month_raises_no_problem(tmp_path, seed):
    random, (zone_name, month, day) = Random(seed), MONTHS[seed % len(MONTHS)]
    zone, jobs = ZoneInfo(zone_name), build_jobs()
    first_day = datetime(2027, month, day, 12, 10, tzinfo=zone)
    document = {"timezone": zone_name, "keep": "10d", "jobs": jobs}
    with closing(MonitoredSimulation(tmp_path, document, first_day.timestamp())) as simulation:
        simulation.durations = {"dump": 40 * MINUTE, "index": 10 * MINUTE}
        simulation.run_until(simulation.now + 1)
        while (start := simulation.now) < first_day.timestamp() + 31 * DAY:
            end = start + random.uniform(MINUTE, 9 * HOUR)
            hour = int(jobs["cron"]["schedule"].split()[1])
            for offset in (0, 1):
                local_day = datetime.fromtimestamp(start, zone) + timedelta(offset)
                firing = local_day.replace(hour=hour, minute=0, second=0, microsecond=0)
                if start < firing.timestamp() <= end:
                    record_cron_run(simulation, firing.timestamp())
            simulation.run_until(end)
            if random.random() < 0.15:
                edit_jobs(jobs, random)
                simulation.edit_config(document)
                simulation.run_until(end)
                prune_expired_runs(simulation.connection, simulation.store, simulation.config, end)
            time_formatter = TimeFormatter(zone, end)
            problems = [item.format_sentence(time_formatter) for item in simulation.poll_problems()]
            assert not problems, datetime.fromtimestamp(end, zone)
        assert simulation.read_runs("report")[-1].started > end - DAY - 2 * HOUR
