"""Run the real app on a real store, with a clock that the test controls."""

import asyncio
import os
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from textwrap import dedent

from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.store.logs import LogWriter
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.tui.terminal.app import PyschedApp
from pyscheduler.tui.terminal.canvas import Canvas
from pyscheduler.workspace.workspace import Workspace

# `dump` runs over midnight, and `report` has a fan-in.
SHOP_CONFIG = """
    defaults: {external: true}
    jobs:
      dump: {schedule: "30 23 * * *", tags: [db], owner: storage}
      index: {depends_on: dump}
      report: {depends_on: [prices, index], description: Sales by region}
      mail: {depends_on: report}
      prices: {schedule: "0 22 * * *"}
      fx: {schedule: "0 * * * *", tags: [money]}
"""
DURATION_MINUTES = {"dump": 60, "index": 30, "report": 40, "mail": 10, "prices": 20, "fx": 5}


def parse_test_time(text):
    """Parse `text` as UTC. The short form `20 00:10` is a day and time in October 2026."""
    text = text if "-" in text else f"2026-10-{text}"
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


class TuiFixture:
    def __init__(self, directory, config=None, now="20 00:10"):
        self.config = directory / "scheduler.yaml"
        self.store = directory / ".pysched/runs.db"
        self.now = parse_test_time(now)
        if config is not None:
            self.write_config(config)

    def write_config(self, text):
        self.config.write_text(dedent(text))

    def insert_run(self, job, start, minutes, state="success", log=None):
        """Insert a run of `job`. If `minutes` is None, the run is still in progress."""
        start_time = parse_test_time(start) if isinstance(start, str) else start
        self.insert_runs([(job, start_time, minutes, state, log)])

    def insert_runs(self, runs):
        rows = [
            (job, "running", start, None, log)
            if minutes is None
            else (job, state, start, start + 60 * minutes, log)
            for job, start, minutes, state, log in runs
        ]
        with open_for_writing(self.store) as connection, write_transaction(connection):
            connection.executemany(
                "INSERT INTO runs (job, state, started_at, finished_at, log, source) "
                "VALUES (?, ?, ?, ?, ?, 'exec')",
                rows,
            )

    def finish_run(self, job, state="success"):
        with open_for_writing(self.store) as connection:
            connection.execute(
                "UPDATE runs SET state = ?, finished_at = ? WHERE job = ? AND state = 'running'",
                (state, self.now, job),
            )

    def open_log(self, name):
        return LogWriter(self.store, name)

    def build_live_monitor(self, now=None):
        config = str(self.config) if os.path.exists(self.config) else None
        return LiveMonitor(Workspace(config, str(self.store)), now, clock=lambda: self.now)

    @asynccontextmanager
    async def open_screen(self, size=(80, 24), now=None, **options):
        app = PyschedApp(self.build_live_monitor(now), **options)
        async with app.run_test(size=size) as pilot:
            screen = ScreenDriver(self, app, pilot)
            await screen.wait_until_idle()
            yield screen


def build_shop_fixture(directory):
    """Build two successful nights, and a third in which `dump` has been running for 40 minutes."""
    fixture = TuiFixture(directory, SHOP_CONFIG)
    starts = {"prices": -90, "dump": 0, "index": 60, "report": 90, "mail": 130}
    runs = [
        (job, parse_test_time(f"{day} 23:30") + 60 * offset, DURATION_MINUTES[job], "success", None)
        for day in (17, 18)
        for job, offset in starts.items()
    ]
    runs += [("fx", parse_test_time("20 00:00") - 3600 * n, 5, "success", None) for n in range(50)]
    runs += [("prices", parse_test_time("19 22:00"), 20, "success", None)]
    fixture.insert_runs([*runs, ("dump", parse_test_time("19 23:30"), None, None, "dump.log")])
    return fixture


OVERRUN_CONFIG = """
    defaults: {external: true}
    jobs:
    %s
      nightly-database-dump: {schedule: "0 1 * * *"}
      sales-report: {depends_on: nightly-database-dump, deadline: "03:30"}
"""


def build_overrun_fixture(directory, filler_count=0):
    """Build a fixture at 03:00 in which a one-hour dump has been running for two hours."""
    filler = "\n    ".join(f'  other-{n}: {{schedule: "0 12 * * *"}}' for n in range(filler_count))
    fixture = TuiFixture(directory, OVERRUN_CONFIG % filler, now="20 03:00")
    for day in range(13, 20):
        fixture.insert_run("nightly-database-dump", f"{day} 01:00", 60)
        fixture.insert_run("sales-report", f"{day} 02:00", 45)
    fixture.insert_run("nightly-database-dump", "20 01:00", None, log="dump.log")
    (log := fixture.open_log("dump.log")).write(b"waiting for a lock on orders\n")
    log.close()
    return fixture


def set_report_deadline(shop, deadline):
    shop.write_config(
        SHOP_CONFIG.replace("description: Sales by region", f'deadline: "{deadline}"')
    )


class ScreenDriver:
    def __init__(self, fixture, app, pilot):
        self.fixture, self.app, self.pilot = fixture, app, pilot

    async def wait_until_idle(self):
        await self.pilot.pause(0)
        async with asyncio.timeout(20):
            await self.app.is_idle.wait()

    async def press_keys(self, *keys):
        await self.pilot.press(*keys)
        await self.wait_until_idle()

    async def wait_until(self, predicate):
        """Wait until `predicate` is true, for work that Textual does asynchronously."""
        async with asyncio.timeout(20):
            while not predicate():
                await self.pilot.pause(0.02)

    async def submit_text(self, text):
        """Type `text`, then press Enter."""
        await self.press_keys(*text, "enter")

    async def poll_changes(self, now=None):
        self.fixture.now = parse_test_time(now) if now else self.fixture.now
        self.app.request_poll()
        await self.wait_until_idle()

    @property
    def strips(self):
        canvas = self.app.screen_stack[0].query_one(Canvas)
        return canvas.render_lines(canvas.size.region)

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def navigator(self):
        return self.app.session.timeline.navigator

    @property
    def _rule_index(self):
        return next(y for y, line in enumerate(self.lines) if line.startswith(("─", "╰")))

    @property
    def trail(self):
        return self.lines[self._rule_index]

    @property
    def detail(self):
        lines = self.lines[self._rule_index + 1 : -1]
        text = " ".join(line.strip("│") for line in lines if not line.startswith(("╭", "╰")))
        return " ".join(text.split())

    @property
    def selected(self):
        return self.detail.partition(" · ")[0]

    @property
    def jobs(self):
        return [row.job for row in self.navigator.visible_rows if row.job and self.get_row(row.job)]

    def get_row(self, job):
        """Return the line of the job or group named `job`."""
        layout, lines = self.navigator.layout, self.lines
        header_index = next(y for y, line in enumerate(lines) if "   JOB  " in line)
        rows = lines[header_index + 1 + layout.has_load_row :]
        row = next(row for row in self.navigator.visible_rows if job in (row.job, row.label))
        line = rows[self.navigator.visible_rows.index(row)]
        assert f" {row.label} " in line
        return line

    @property
    def problems(self):
        return self.lines[1 : 1 + self.app.session.ui_state.problems_height]

    def get_lane(self, job):
        return self.get_row(job)[self.navigator.layout.label_width :]

    def get_glyph(self, job, time):
        return self.get_lane(job).ljust(500)[
            self.navigator.grid.get_cell_index(parse_test_time(time))
        ]
