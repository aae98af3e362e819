"""Random keys and terminal sizes, with faults injected into the store, config and clock."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial
from random import Random
from zoneinfo import ZoneInfo

import pytest
import yaml

from pyscheduler.demo.simulator import DemoSimulator
from pyscheduler.errors import PyschedError
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.tui.bindings import get_bindings
from pyscheduler.tui.rendering.lines import get_plain_text
from pyscheduler.tui.session import Session
from pyscheduler.workspace.workspace import Workspace
from tests.support.configs import DAY, parse_test_time
from tests.support.stress import SEEDS

STEP_COUNT = 500
PROMPT_INPUTS = [
    "",
    "db",
    "failed",
    "2h",
    "-3d",
    "18:30",
    "9999-12-31",
    "0001-01-01",
    "100 years",
    "\x1b[",
]
TERMINAL_SIZES = [(1, 1), (2, 2), (7, 3), (20, 5), (40, 9), (60, 15), (80, 24), (80, 24), (160, 48)]


class FaultInjector:
    def __init__(self, directory, seed):
        self.random = Random(seed)
        self.now = parse_test_time("00:00") + self.random.uniform(0, 365 * DAY)
        # Each seed favours some fault kinds, so that their rarer effects occur.
        self.weights = [self.random.choice([0.1, 1, 5]) for _ in range(6)]
        self.demo = DemoSimulator(directory, self.now, ZoneInfo("America/Havana"))
        self.store_path, self.config_path = self.demo.store_path, self.demo.config_path
        self.original_config = yaml.safe_load(self.config_path.read_text())
        for job in self.original_config["jobs"].values():
            job["external"] = True  # so that no key starts a process
        with closing(sqlite3.connect(self.store_path)) as connection:
            self.original_store = connection.serialize()
        self.restore_files()

    def restore_files(self):
        self.config_path.write_text(yaml.safe_dump(self.original_config, sort_keys=False))
        self.remove_store()
        self.store_path.write_bytes(self.original_store)

    def remove_store(self):
        for suffix in ("", "-wal", "-shm"):
            self.store_path.with_name(self.store_path.name + suffix).unlink(missing_ok=True)

    def corrupt_store(self):
        with suppress(FileNotFoundError), self.store_path.open("r+b") as file:
            for _ in range(self.random.choice([1, 5, 40])):
                file.seek(self.random.randrange(len(self.original_store)))
                file.write(self.random.randbytes(self.random.choice([1, 8, 4096])))

    def truncate_store(self):
        with suppress(FileNotFoundError):
            os.truncate(self.store_path, self.random.randrange(len(self.original_store)))

    def change_config(self):
        jobs = {name: dict(job) for name, job in self.original_config["jobs"].items()}
        for name in self.random.sample(list(jobs), 3):
            change = self.random.choice(
                [
                    {"enabled": False},
                    {"depends_on": [self.random.choice(list(jobs))]},
                    {"schedule": "*/7 * * * *", "deadline": "1m"},
                    {"schedule": "manual"},
                    {"schedule": "61 * * * *"},
                ]
            )
            jobs[name] |= change
        if self.random.random() < 0.3:
            jobs = {name: job for name, job in jobs.items() if "depends_on" not in job}
        self.config_path.write_text(yaml.safe_dump(self.original_config | {"jobs": jobs}))

    def advance_clock(self):
        self.now += self.random.choice([1, 1, 60, 600, 7200, -300])
        with suppress(PyschedError):
            self.demo.advance_to(self.now)

    def inject_fault(self):
        store_faults = [self.remove_store, self.corrupt_store, self.truncate_store]
        operations = [*store_faults, self.restore_files, self.change_config, self.advance_clock]
        self.random.choices(operations, self.weights)[0]()
        if self.random.random() < 0.1:
            self.restore_files()

    def generate_inputs(self, session):
        if session.ui_state.prompt:
            keys = [*self.random.choice(PROMPT_INPUTS), "enter", "escape"]
            return keys[: self.random.randint(1, 14)]
        if self.random.random() < 0.05:
            x, y = self.random.randrange(160), self.random.randrange(48)
            return [partial(Session.handle_click, x=x, y=y, count=self.random.randint(1, 2))]
        bindings = self.random.choices(get_bindings(type(session.ui_state.pages[-1])), k=2)
        return [binding.keys[0] for binding in bindings]


@pytest.mark.parametrize("seed", SEEDS)
async def test_session_survives_faults_and_recovers_after_restore(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    injector = FaultInjector(tmp_path, seed)
    monkeypatch.setattr(time, "time", lambda: injector.now)  # for the actions
    live_monitor = LiveMonitor(Workspace(str(injector.config_path)), clock=lambda: injector.now)
    session, size = Session(live_monitor), (80, 24)
    try:
        await live_monitor.poll_changes()
        for _ in range(STEP_COUNT):
            if injector.random.random() < 0.1:
                size = injector.random.choice(TERMINAL_SIZES)
            if injector.random.random() < 0.2:
                injector.inject_fault()
            if injector.random.random() < 0.35:
                await live_monitor.poll_changes()
            frame = await live_monitor.run_on_store_thread(
                partial(session.render_frame, injector.generate_inputs(session), *size)
            )
            assert len(frame.lines) == size[1]
            assert all(get_plain_text(line).isprintable() for line in frame.lines)
            for background_action in frame.actions:
                with suppress(PyschedError):
                    background_action()
        injector.restore_files()
        await live_monitor.poll_changes()
        frame = await live_monitor.run_on_store_thread(
            partial(session.render_frame, ["escape"] * 50, 80, 24)
        )
        assert "live" in get_plain_text(frame.lines[0])
    finally:
        await live_monitor.close()
