"""A source and an alert channel on an injected clock, while both fail and the config changes."""

import gc
import os
import random
import sys
from contextlib import closing

import pytest

from pyscheduler.alerts.outbox import decode_event
from pyscheduler.alerts.service import AlertService
from pyscheduler.schedule.timeutils.durations import HOUR, MINUTE
from tests.support.alert_channels import WebhookServer
from tests.support.file_source import FileScheduler, install_file_source
from tests.support.source_contract import SourceProject
from tests.support.stress import SEEDS
from tests.support.timeline import parse_test_time

IS_FULL_RUN = "STRESS_SEEDS" in os.environ
HOUR_COUNT = 7 * 24 if IS_FULL_RUN else 10
JOBS = ("dump", "load", "mail")
RUN_SECONDS = 5 * MINUTE


class Week:
    """Hourly jobs with a deadline at :20. Syncs are attempted at :02 and :32."""

    def __init__(self, directory, webhook, seed):
        self.generator, self.webhook = random.Random(seed), webhook
        self.now = parse_test_time("20 00:00")
        self.scheduler = FileScheduler(directory / "state.json")
        self.scheduler.update_state(page_size=1000)
        self.project = SourceProject(directory, self.scheduler.settings)
        self.states = {job: ["success"] * 6 for job in JOBS}
        for job in JOBS:
            self.scheduler.set_job(job, "0 * * * *", {"deadline": "20m"})
            for index in range(6):
                self.scheduler.report_run(job, "success", self.now - index * HOUR, RUN_SECONDS)
        self.faulty_jobs, self.open_alerts, self.is_down = set(), {}, False
        self.confirmed_jobs, self.last_confirmed_jobs, self.unseen_jobs = set(), set(), set()
        self.now += 32 * MINUTE
        self.edit_config()
        self.project.sync_once(self.now)
        self.service = self.build_service()
        self.service.run_once()  # a new channel gets what is already wrong as a digest

    def build_service(self):
        return AlertService(self.project.workspace, lambda _: None, lambda: self.now)

    def close(self):
        self.service.close()

    def edit_config(self):
        jobs = f"jobs: {{remote/dump: {{description: 'edit {self.generator.random()}'}}}}"
        channels = f"alerts: {{hook: {{url: '{self.webhook.url}', delay: 0}}}}"
        settings = self.scheduler.settings | {"interval": "30m"}
        self.project.write_config(settings, f"timezone: UTC\n{jobs}\n{channels}")

    def sync_at(self, now, outage_probability):
        self.now, self.is_down = now, self.generator.random() < outage_probability
        self.scheduler.update_state(error="connection refused" if self.is_down else None)
        self.project.sync_once(now)

    def evaluate_at(self, now):
        """Deliver the events, after a failed attempt now and then, and check each one."""
        self.now = now
        if self.generator.random() < 0.2:
            self.webhook.choose_reply = lambda: 500
            self.service.run_once()
            self.webhook.choose_reply, self.now = lambda: 200, now + 10
        self.service.run_once()
        for event in self.webhook.events:
            key = (event["job"] or event["kind"]).removeprefix("remote/")
            if event["event"] == "opened":
                assert key not in self.open_alerts, event
                assert key in self.faulty_jobs or (key == "source_down" and self.is_down), event
                self.open_alerts[key] = event["id"]
            elif event["event"] == "resolved":
                assert self.open_alerts.pop(key) == event["id"]
                assert key not in self.confirmed_jobs, event
        self.webhook.events.clear()
        self.webhook.paths.clear()
        assert "source_down" in self.open_alerts or not self.is_down

    def simulate_hour(self, start, fault_probability):
        choices = {job: self.generator.random() / (fault_probability or 1e-9) for job in JOBS}
        outcomes = {
            job: "missed" if value < 0.5 else "failed" if value < 1 else "success"
            for job, value in choices.items()
        }
        started_jobs = [job for job in JOBS if outcomes[job] != "missed"]
        for job in started_jobs:
            self.scheduler.report_run(job, "running", start, None)
        self.sync_at(start + 2 * MINUTE, fault_probability)
        # Until :32, an earlier fault may be superseded, or be seen only now.
        self.confirmed_jobs = set(self.faulty_jobs) if self.is_down else set()
        self.confirmed_jobs &= self.last_confirmed_jobs
        self.faulty_jobs |= {job for job in JOBS if job not in started_jobs} | self.unseen_jobs
        self.evaluate_at(start + 3 * MINUTE)
        self.evaluate_at(start + 25 * MINUTE)
        for job in started_jobs:
            self.scheduler.report_run(job, outcomes[job], start, RUN_SECONDS)
            self.states[job].append(outcomes[job])
        self.sync_at(start + 32 * MINUTE, fault_probability)
        self.unseen_jobs = {job for job in JOBS if outcomes[job] != "success"}
        if not self.is_down:
            self.faulty_jobs, self.confirmed_jobs = set(self.unseen_jobs), set(self.unseen_jobs)
        self.last_confirmed_jobs = self.confirmed_jobs
        if self.generator.random() < 0.2:
            self.edit_config()
        if self.generator.random() < 0.05:
            self.service.close()
            self.service = self.build_service()
        self.evaluate_at(start + 33 * MINUTE)
        assert self.confirmed_jobs <= self.open_alerts.keys()


def count_allocated_blocks():
    decode_event.cache_clear()  # bounded, but larger than a week's events
    gc.collect()
    return sys.getallocatedblocks()


@pytest.mark.parametrize("seed", SEEDS[:10] if IS_FULL_RUN else SEEDS[:1])
def test_no_run_or_alert_is_lost_and_none_is_false(tmp_path, monkeypatch, seed):
    install_file_source(monkeypatch, tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    with closing(WebhookServer()) as webhook, closing(Week(tmp_path, webhook, seed)) as week:
        first_start = parse_test_time("20 01:00")
        for index in range(HOUR_COUNT):
            if index == HOUR_COUNT // 2:
                block_count = count_allocated_blocks()
            week.simulate_hour(first_start + index * HOUR, 0.25 if index < HOUR_COUNT - 3 else 0)
        assert count_allocated_blocks() - block_count < 10_000
        assert week.open_alerts == {}
        assert {job: week.project.read_states(job) for job in JOBS} == week.states
