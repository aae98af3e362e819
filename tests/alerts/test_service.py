"""Delivery from the outbox, the lock between processes, and the heartbeat."""

from contextlib import closing

import pytest

from pyscheduler.errors import StoreError
from tests.support.alert_channels import SECRET, WebhookServer
from tests.support.commands import run_cli, run_cli_json
from tests.support.recording import wait_until
from tests.support.timeline import parse_test_time


@pytest.mark.parametrize("reply", [429, 500, "reset"])
def test_failed_events_are_retried_in_order_and_are_a_problem(alerts, webhook, reply):
    alerts.start_service("load: {}")
    webhook.choose_reply = lambda: reply
    alerts.insert_run("load", "20 01:00", 1, "failed")
    assert alerts.evaluate_at("20 01:01") == []
    alerts.insert_run("load", "20 01:02", 1)
    assert alerts.evaluate_at("20 01:03") == []
    status = run_cli_json("status", "--now", "2026-10-20 01:04")
    assert [problem["kind"] for problem in status["problems"]] == ["alert_undelivered"]
    assert [(row["state"], row["attempts"]) for row in run_cli_json("alerts")] == [
        ("pending", 2),
        ("pending", 0),
    ]
    webhook.choose_reply = lambda: 200
    alerts.restart_service()
    assert alerts.get_event_names_at("20 01:05") == ["opened", "resolved"]
    assert run_cli("status", "--now", "2026-10-20 01:06").exit_code == 0
    store_bytes = b"".join(
        path.read_bytes() for path in alerts.store.parent.glob("runs.db*") if path.is_file()
    )
    assert SECRET not in f"{status}{alerts.messages}{store_bytes}"


def test_retry_delay_doubles(alerts, webhook):
    alerts.start_service("load: {}")
    webhook.choose_reply = lambda: 500
    alerts.insert_run("load", "20 01:00", 1, "failed")
    attempt_seconds = []
    for second in range(16):
        request_count = webhook.request_count
        alerts.evaluate_at(f"20 01:01:{second:02}")
        attempt_seconds += [second] * (webhook.request_count - request_count)
    assert attempt_seconds == [0, 1, 3, 7, 15]


def test_hanging_channel_delays_no_other(alerts, webhook):
    with closing(WebhookServer()) as hanging_server:
        hanging_server.choose_reply = lambda: "hang"
        alerts.start_service("load: {}", top_level_yaml=f"  slow: {hanging_server.url}")
        alerts.insert_run("load", "20 01:00", 1, "failed")
        alerts.now = parse_test_time("20 01:01")
        alerts.service.run_pass()
        wait_until(lambda: webhook.events and hanging_server.request_count)
        alerts.insert_run("load", "20 01:02", 1)
        alerts.now = parse_test_time("20 01:03")
        wait_until(lambda: alerts.service.run_pass() and len(webhook.events) == 2)
        assert hanging_server.request_count == 1


def test_restart_second_process_and_moved_config_repeat_nothing(alerts):
    alerts.start_service("load: {}")
    alerts.insert_run("load", "20 01:00", 1, "failed")
    assert alerts.get_event_names_at("20 01:01") == ["opened"]
    with closing(alerts.build_service()) as standby:
        assert not standby.run_pass()
    alerts.config = alerts.config.rename(alerts.config.with_name("moved.yaml"))
    alerts.restart_service()
    assert alerts.evaluate_at("20 01:02") == []
    alerts.insert_run("load", "20 01:10", 1)
    assert alerts.get_event_names_at("20 01:11") == ["resolved"]


def test_config_with_other_channels_alerts_on_a_shared_store(alerts):
    alerts.start_service("load: {}")
    alerts.insert_run("load", "20 01:00", 1, "failed")
    assert alerts.get_event_names_at("20 01:01") == ["opened"]
    text = alerts.config.read_text().replace("hook:", "other:")
    alerts.config = alerts.config.with_name("other.yaml")
    alerts.write_config(text)
    with closing(alerts.build_service()) as other_service:
        other_service.run_once()
    assert alerts.get_event_names_at("20 01:02") == ["opened"]


def test_heartbeat_is_sent_once_a_minute_while_the_store_is_readable(alerts, webhook):
    alerts.start_service("", top_level_yaml=f"heartbeat_url: http://{webhook.address}/ping")
    for time_text, expected_count in (("20 01:00", 1), ("20 01:00:59", 1), ("20 01:01", 2)):
        alerts.evaluate_at(time_text)
        alerts.service._heartbeat.wait_for_request()
        assert webhook.paths == ["/ping"] * expected_count
    alerts.store.unlink()
    with pytest.raises(StoreError):
        alerts.evaluate_at("20 01:05")
    alerts.service._heartbeat.wait_for_request()
    assert len(webhook.paths) == 2
