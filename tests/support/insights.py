"""A project for the views: a job that slows down, a fan-in, and logs to compare."""

from pyscheduler.schedule.timeutils.durations import DAY
from tests.support.timeline import TuiFixture, parse_test_time

CONFIG = """
    timezone: UTC
    defaults: {external: true}
    jobs:
      dump: {schedule: "0 1 * * *", tags: [db]}
      prices: {schedule: "0 0 * * *"}
      report: {depends_on: [dump, prices], deadline: "03:00"}
      vacuum: {schedule: "0 */6 * * *", tags: [db]}
      export: {schedule: "0 4 * * *"}
"""
NOW_OPTION = "--now", "2026-10-20T12:00"


def build_insights_fixture(directory):
    """Build a fixture at 12:00 in which `dump` has grown by a minute a day, to 78 minutes.

    `report` takes 30 minutes after it, so it misses 03:00 once `dump` exceeds 90 minutes.
    """
    fixture, runs = TuiFixture(directory, CONFIG, now="20 12:00"), []
    for age in range(61):
        midnight, minutes = parse_test_time("20 00:00") - age * DAY, 78 - age
        runs += [
            ("prices", midnight, 20, "success", None),
            ("dump", midnight + 3600, minutes - 0.25, "success", None),
            ("report", midnight + 3600 + 60 * (minutes - 0.25), 30, "success", None),
        ]
    runs += [
        ("vacuum", fixture.now - 6 * 3600 * n, None if not n else 45, "success", None)
        for n in range(12)
    ]
    fixture.insert_runs(runs)
    steps = [f"step {name}" for name in "abcdefgh"]
    for day, state, last_lines in (
        (17, "success", ["commit", "done"]),
        (18, "success", ["commit", "done"]),
        (19, "failed", ["ERROR disk full"]),
        (20, "failed", ["lock wait \x1b[31m[bold]", "ERROR deadlock"]),
    ):
        fixture.insert_run("export", f"{day} 04:00", 5, state, f"export-{day}.log")
        lines = (
            f"2026-10-{day} 04:00:{n:02} {text}\r\n" for n, text in enumerate(steps + last_lines)
        )
        log = fixture.open_log(f"export-{day}.log")
        log.write("".join(lines).encode())
        log.close()
    return fixture
