"""What mail, chat, PagerDuty and a command receive."""

import json
from html import unescape

import pytest
from apprise.plugins import opsgenie, pagerduty, slack

from tests.support.alert_channels import run_smtp_server
from tests.support.timeline import parse_test_time

HOSTILE_NAME = "x\nBcc: evil@example.org <b>*y*</b> @everyone <!channel> $(touch pwned) `id`"
ROUTING_KEY = "0123456789abcdef" * 2


def insert_hostile_failure(alerts):
    log = alerts.open_log("a.log")
    log.write(b"<@U123> <script>\x1b]0;t\x07 '; touch pwned\n")
    log.close()
    alerts.insert_runs([(HOSTILE_NAME, parse_test_time("20 01:00"), 1, "failed", "a.log")])


@pytest.fixture
def start_pager(alerts, webhook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://{webhook.address}/enqueue")
    monkeypatch.setenv("PAGER_URL", f"pagerduty://{ROUTING_KEY}@apikey")
    alerts.start_service("load: {}", "jobs: none", "  pager: {url_env: PAGER_URL, log_lines: 99}")
    assert alerts.evaluate_at("20 00:30") == []


@pytest.mark.usefixtures("start_pager")
def test_pagerduty_incident_is_triggered_and_resolved(alerts):
    """The fields and limits are those of "Send an Alert Event" in PagerDuty's Events API v2."""
    alerts.insert_run("load", "20 00:40", 1, "killed")
    assert alerts.evaluate_at("20 00:41") == alerts.evaluate_at("20 00:50") == []  # a warning
    log = alerts.open_log("a.log")
    log.write(b"a long line of output\n" * 200)
    log.close()
    alerts.insert_run("load", "20 01:00", 1, "failed", "a.log")
    [trigger] = alerts.evaluate_at("20 01:01")
    payload = trigger["payload"]
    assert (trigger["routing_key"], trigger["event_action"]) == (ROUTING_KEY, "trigger")
    assert 0 < len(trigger["dedup_key"]) <= 255 and 500 < len(payload["summary"]) <= 1024
    assert payload["summary"].startswith("CRITICAL: load failed at 01:01")
    assert payload["severity"] == "critical" and payload["source"]
    alerts.acknowledge_job("load")
    assert alerts.evaluate_at("20 01:02") == []
    alerts.insert_run("load", "20 01:10", 1)
    assert alerts.evaluate_at("20 01:11") == [
        {"routing_key": ROUTING_KEY, "event_action": "resolve", "dedup_key": trigger["dedup_key"]}
    ]


@pytest.mark.usefixtures("start_pager")
def test_pagerduty_digest_is_resolved_with_its_last_member(alerts):
    for index in range(12):
        alerts.insert_run(f"job{index}", "20 01:00", 1, "failed")
    [trigger] = alerts.evaluate_at("20 01:01")
    for index in range(1, 12):
        alerts.insert_run(f"job{index}", "20 01:10", 1)
    resolved_keys = [event["dedup_key"] for event in alerts.evaluate_at("20 01:11")]
    assert trigger["dedup_key"] not in resolved_keys
    alerts.insert_run("job0", "20 01:20", 1)
    last_event = alerts.evaluate_at("20 01:21")[-1]
    assert (last_event["event_action"], last_event["dedup_key"]) == (
        "resolve",
        trigger["dedup_key"],
    )


def test_opsgenie_alert_is_closed_after_a_restart(alerts, webhook, monkeypatch):
    monkeypatch.setitem(opsgenie.OPSGENIE_API_LOOKUP, "us", f"http://{webhook.address}/alerts")
    webhook.choose_reply, webhook.reply_body = lambda: 202, b'{"requestId": "r1"}'
    alerts.start_service("load: {}", "jobs: none", "  pager: opsgenie://apikey")
    alerts.insert_run("load", "20 01:00", 1, "failed")
    [payload] = alerts.evaluate_at("20 01:01")
    assert f"Alert {payload['alias']}" in payload["description"]
    alerts.restart_service()
    alerts.insert_run("load", "20 01:10", 1)
    alerts.evaluate_at("20 01:11")
    assert webhook.paths[-1].startswith("/alerts/r1/close")


def test_mail_keeps_user_text_out_of_headers_and_markup(alerts):
    with run_smtp_server() as (url, messages):
        alerts.start_service("", top_level_yaml=f"  mail: {{url: '{url}', log_lines: 1}}")
        insert_hostile_failure(alerts)
        alerts.evaluate_at("20 01:01")
    [message] = messages
    assert message["Bcc"] is None and "$(touch pwned)" in message["Subject"]
    for part in message.walk():
        if part.get_content_type() == "text/html":
            assert "<b>" not in part.get_content() and "<script>" not in part.get_content()
    assert "<script>" in unescape(message.get_body().get_content())


def test_chat_message_mentions_nobody(alerts, webhook, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{webhook.address}")
    chat = "  chat: {url: 'slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ', log_lines: 1}"
    alerts.start_service("", "jobs: none", chat)
    insert_hostile_failure(alerts)
    [payload] = alerts.evaluate_at("20 01:01")
    text = json.dumps(payload, ensure_ascii=False)
    assert "everyone" in text and "U123" in text
    assert not any(mention in text for mention in ("@everyone", "!channel", "@U123", "<script>"))


def test_command_gets_one_json_object_on_stdin(alerts, tmp_path):
    alerts.start_service("", top_level_yaml="  script: {command: cat >> events, log_lines: 1}")
    insert_hostile_failure(alerts)
    alerts.evaluate_at("20 01:01")
    [event] = map(json.loads, (tmp_path / "events").read_text().splitlines())
    contract = "id event severity summary job kind affects deadlines act_by at"
    assert event.keys() >= set(contract.split())
    assert (event["job"], event["at"]) == (HOSTILE_NAME, "2026-10-20T01:01:00Z")
    assert event["log_lines"] == ["<@U123> <script> '; touch pwned"]
    assert not (tmp_path / "pwned").exists()
