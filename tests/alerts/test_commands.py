"""Alerts through `pysched daemon`, `tick`, `alerts` and `validate`."""

import signal
import time
from datetime import datetime

import pytest

from tests.support.alert_channels import SECRET
from tests.support.commands import run_cli, run_cli_json
from tests.support.recording import PYSCHED, wait_until
from tests.support.runners import ProjectFixture


async def test_daemon_alerts_on_a_stuck_upstream_until_it_is_resolved(alerts, webhook, tmp_path):
    firing = time.time() // 60 * 60 - 2 * 3600
    alerts.write_config(f"""
        timezone: UTC
        alerts: {{hook: {{url: "{webhook.url}", delay: 0}}}}
        defaults: {{external: true}}
        jobs:
          dump: {{schedule: "{time.strftime("%M %H", time.gmtime(firing))} * * *"}}
          report: {{depends_on: dump, deadline: 190m}}
    """)
    for day in range(1, 10):
        alerts.insert_run("dump", firing - day * 86_400, 30)
        alerts.insert_run("report", firing - day * 86_400 + 1800, 10)
    alerts.insert_run("dump", firing, None)

    def wait_for_event(count):
        return wait_until(lambda: webhook.events[count - 1 :], 30)[0]

    with ProjectFixture(tmp_path) as project:
        daemon = project.start_process([*PYSCHED, "daemon"])
        event = wait_for_event(1)
        act_by = datetime.fromisoformat(event["act_by"]).timestamp()
        assert time.time() < act_by == firing + 150 * 60
        deadline_text, act_by_text = (
            time.strftime("%H:%M", time.gmtime(instant)) for instant in (firing + 190 * 60, act_by)
        )
        assert "Cause: dump is overrunning" in event["message"]
        assert deadline_text in event["title"] and act_by_text in event["title"]

        alerts.now = time.time()
        alerts.finish_run("dump", "failed")
        wait_for_event(2)
        alerts.now = time.time()
        async with alerts.open_screen() as screen:
            await screen.press_keys("!", "a", "y")
            await screen.wait_until(lambda: len(webhook.events) == 3)
        alerts.insert_run("dump", time.time(), 0)
        alerts.insert_run("report", time.time(), 0)
        wait_for_event(4)
        daemon.send_signal(signal.SIGTERM)
        output = daemon.communicate(timeout=30)[0]
    event_names = [event["event"] for event in webhook.events]
    assert event_names == ["opened", "escalated", "acknowledged", "resolved"]
    assert len({event["id"] for event in webhook.events}) == 1
    assert "alert sent to hook: RESOLVED" in output and SECRET not in output
    assert "reloaded" not in output
    assert [row["state"] for row in run_cli_json("alerts")] == ["sent"] * 4


def test_tick_alerts_once_when_every_job_is_external(alerts, webhook):
    alerts.write_config(
        f"tick_every: 1m\nalerts: {{hook: '{webhook.url}'}}\njobs: {{load: {{external: true}}}}"
    )
    alerts.insert_run("load", time.time() - 120, 1, "failed")
    assert [run_cli("tick", *flags).exit_code for flags in (["--dry-run"], [], [])] == [0, 0, 0]
    assert [event["event"] for event in webhook.events] == ["opened"]
    assert "sent" in run_cli("alerts").stdout


def test_channel_test_reports_each_failure(alerts, webhook):
    alerts.write_config(f"""
        jobs: {{}}
        alerts:
          hook: {webhook.url}
          unset: {{url_env: NO_SUCH_VARIABLE}}
          script: {{command: [sh, -c, exit 3]}}
    """)
    assert run_cli("alerts", "--test", "hook").exit_code == 0
    assert webhook.events[0]["kind"] == "test"
    webhook.choose_reply = lambda: 403
    result = run_cli("alerts", "--test")
    assert result.exit_code == 1 and SECRET not in result.output
    for text in ("403", "NO_SUCH_VARIABLE is not set", "exited with status 3"):
        assert text in result.stdout
    assert "did you mean 'hook'" in run_cli("alerts", "--test", "hok").stderr
    assert run_cli("validate").exit_code == 0
    assert "scheduler.yaml:5: alert channel 'unset'" in run_cli("daemon").stderr


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        (f"a: {{url: 'nosuch://{SECRET}'}}", "Apprise does not accept"),
        (f"a: {{url: 'pagerduty://{SECRET}'}}", "Apprise does not accept"),
        (f"a: {{url: {SECRET}}}", "is not an Apprise URL"),
        (f"a: {{url:slack://{SECRET}}}", "unknown key (a URL)"),
        (f"a: {{url_env: 'slack://{SECRET}'}}", "name of an environment variable"),
        (f"a: {{url: 'json://{SECRET}', command: x}}", "exactly one of"),
        (f"a: ['json://{SECRET}']", "found a list"),
        (f"slack://{SECRET}", "expected channels"),
        (f"slack://{SECRET}: {{}}", "write a channel as"),
        ("a: {command: x, severity: high}", "not a valid choice"),
        ("a: {}", "exactly one of"),
    ],
)
def test_invalid_channel_is_a_config_error_without_the_url(alerts, channel, expected):
    alerts.write_config(f"jobs: {{}}\nalerts:\n  {channel}\n")
    result = run_cli("validate")
    assert result.exit_code == 2 and SECRET not in result.output
    assert "scheduler.yaml:3: " in result.stderr and expected in result.stderr
