import socket
from contextlib import closing
from textwrap import dedent

import pytest

from pyscheduler.alerts.service import AlertService
from pyscheduler.schedule.model.events import Event
from pyscheduler.store.tables.events import insert_event
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.workspace.workspace import Workspace
from tests.support.alert_channels import WebhookServer
from tests.support.timeline import TuiFixture, parse_test_time


@pytest.fixture(autouse=True)
def allow_only_loopback(monkeypatch):
    resolve_address = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a connection to {host} was attempted")
        return resolve_address(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def webhook():
    with closing(WebhookServer()) as server:
        yield server


class AlertFixture(TuiFixture):
    """A real store and a real `AlertService`, on a clock that the test sets."""

    def __init__(self, directory, webhook):
        super().__init__(directory, now="20 00:00")
        self.webhook, self.service, self.messages = webhook, None, []
        self._reported_count = 0
        self.insert_runs([])

    def start_service(self, jobs, channel="", top_level_yaml=""):
        channels = f"alerts:\n  hook: {{url: '{self.webhook.url}', {channel}}}\n"
        defaults = "timezone: UTC\ndefaults: {external: true}\n"
        self.write_config(f"{defaults}jobs: {{{dedent(jobs)}}}\n{channels}{top_level_yaml}")
        self.restart_service()

    def restart_service(self):
        self.close()
        self.service = self.build_service()

    def build_service(self):
        return AlertService(Workspace(str(self.config)), self.messages.append, lambda: self.now)

    def close(self):
        if self.service:
            self.service.close()

    def evaluate_at(self, time_text):
        """Return the events that the webhook has received since the previous call."""
        self.now = parse_test_time(time_text)
        self.service.run_once()
        start, self._reported_count = self._reported_count, len(self.webhook.events)
        return self.webhook.events[start:]

    def get_event_names_at(self, time_text):
        return [event["event"] for event in self.evaluate_at(time_text)]

    def acknowledge_job(self, job, note=""):
        with open_for_writing(self.store) as connection, write_transaction(connection):
            insert_event(connection, Event("ack", job, self.now, "ops", note))


@pytest.fixture
def alerts(tmp_path, monkeypatch, webhook):
    monkeypatch.chdir(tmp_path)
    with closing(AlertFixture(tmp_path, webhook)) as fixture:
        yield fixture
