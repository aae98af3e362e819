"""The life cycle and the routing of alerts, as a webhook sees them."""

import pytest

from tests.support.timeline import parse_test_time


def test_failure_that_blocks_50_followers_is_one_message(alerts):
    followers = ", ".join(f"f{index}: {{depends_on: load}}" for index in range(50))
    alerts.start_service(f"load: {{schedule: '0 1 * * *'}}, {followers}")
    for job in ("load", *(f"f{index}" for index in range(50))):
        alerts.insert_run(job, "19 01:00" if job == "load" else "19 01:01", 1)
    assert alerts.evaluate_at("20 00:59") == []
    alerts.insert_run("load", "20 01:00", 1, "failed")
    [event] = alerts.evaluate_at("20 01:01")
    assert (event["job"], event["kind"], len(event["affects"])) == ("load", "failed", 50)
    assert event["title"].startswith("CRITICAL: load failed at 01:01; blocks f0")
    assert f"pysched tui -c {alerts.config} --job=load" in event["message"]
    assert alerts.evaluate_at("20 05:00") == []


def test_healthy_month_sends_nothing(alerts):
    alerts.start_service(
        "dump: {schedule: '0 1 * * *'}, report: {depends_on: dump, deadline: '04:00'}", "delay: 0"
    )
    for day in range(1, 32):
        alerts.insert_run("dump", f"{day:02} 01:00", 30 + day % 5)
        alerts.insert_run("report", f"{day:02} 01:{30 + day % 5}", 20)
        for time_text in ("01:10", "01:45", "23:59"):
            assert alerts.evaluate_at(f"{day:02} {time_text}") == []


def test_all_events_of_a_problem_share_one_id(alerts):
    alerts.start_service("load: {}", "repeat: 1h")
    alerts.insert_run("load", "20 01:00", 1, "killed")
    assert alerts.evaluate_at("20 01:01") == []  # a warning waits for two minutes
    assert alerts.get_event_names_at("20 01:03") == ["opened"]
    alerts.insert_run("load", "20 01:10", 1, "failed")
    assert alerts.get_event_names_at("20 01:11") == ["escalated"]
    assert alerts.get_event_names_at("20 02:10") == []
    assert alerts.get_event_names_at("20 02:11") == ["reminder"]
    alerts.acknowledge_job("load", "on it")
    [event] = alerts.evaluate_at("20 02:12")
    assert event["event"] == "acknowledged" and "Acknowledged by ops: on it" in event["message"]
    assert alerts.get_event_names_at("20 09:00") == []
    alerts.insert_run("load", "21 08:00", 1, "failed")
    assert alerts.get_event_names_at("21 09:00") == ["reminder"]  # no longer acknowledged
    alerts.insert_run("load", "21 09:10", 1)
    assert alerts.get_event_names_at("21 09:11") == ["resolved"]
    assert len({event["id"] for event in alerts.webhook.events}) == 1


def test_warning_that_ends_within_its_delay_sends_nothing(alerts):
    alerts.start_service("load: {}")
    alerts.insert_run("load", "20 01:00", 1, "killed")
    assert alerts.evaluate_at("20 01:01") == []
    alerts.insert_run("load", "20 01:01", 1)
    assert alerts.evaluate_at("20 01:02") == alerts.evaluate_at("20 01:10") == []


def test_flapping_problem_keeps_its_id_and_resolves_after_an_hour(alerts):
    alerts.start_service("load: {}")
    event_names = []
    for minute in range(0, 60, 10):
        alerts.insert_run("load", f"20 01:{minute:02}", 1, "success" if minute % 20 else "failed")
        event_names += alerts.get_event_names_at(f"20 01:{minute + 1:02}")
    assert event_names == ["opened", "resolved", "opened"]
    assert alerts.get_event_names_at("20 02:50") == []
    assert alerts.get_event_names_at("20 02:51") == ["resolved"]
    [alert_id] = {event["id"] for event in alerts.webhook.events}
    alerts.insert_run("load", "20 04:00", 1, "failed")
    [event] = alerts.evaluate_at("20 04:01")
    assert event["id"] != alert_id


@pytest.mark.parametrize(("job_count", "kinds"), [(10, ["failed"] * 10), (11, ["digest"])])
def test_more_than_ten_events_are_one_digest(alerts, job_count, kinds):
    alerts.start_service("")
    assert alerts.evaluate_at("20 00:30") == []
    for index in range(job_count):
        alerts.insert_run(f"job{index}", "20 01:00", 1, "failed")
    assert [event["kind"] for event in alerts.evaluate_at("20 01:01")] == kinds


def test_problems_that_predate_a_channel_are_one_digest(alerts):
    alerts.insert_run("a", "19 23:00", 1, "failed")
    alerts.insert_run("b", "19 23:00", 1, "killed")  # a warning, which is otherwise delayed
    alerts.start_service("a: {}, b: {}")
    [digest] = alerts.evaluate_at("20 00:00")
    assert digest["summary"] == "2 problems: 2 opened"
    alerts.insert_run("a", "20 01:00", 1)
    [event] = alerts.evaluate_at("20 01:01")
    assert (event["event"], event["id"]) == ("resolved", digest["alerts"][0]["id"])


@pytest.mark.parametrize(
    ("channel", "is_sent"),
    [
        ("tags: db", True),
        ("tags: bi", True),  # an affected job's
        ("tags: web", False),
        ("owners: storage", True),
        ("owners: finance", False),
        ("jobs: 'rep*'", True),
        ("jobs: [other], tags: db", True),
        ("jobs: other", False),
        ("delay: 10m", False),
    ],
)
def test_routing(alerts, channel, is_sent):
    alerts.start_service(
        "load: {schedule: '0 1 * * *', tags: db, owner: storage}, "
        "report: {depends_on: load, tags: bi}, other: {tags: web, owner: finance}",
        channel,
    )
    alerts.insert_run("report", "19 01:01", 1)
    alerts.insert_run("load", "20 01:00", 1, "failed")
    assert alerts.get_event_names_at("20 01:01") == ["opened"] * is_sent


def test_critical_channel_opens_when_a_warning_turns_critical(alerts):
    alerts.start_service("load: {}", "severity: critical, delay: 0")
    alerts.insert_run("load", "20 01:00", 1, "killed")
    assert alerts.evaluate_at("20 01:05") == []
    alerts.insert_run("load", "20 01:10", 1, "failed")
    assert alerts.get_event_names_at("20 01:11") == ["opened"]


@pytest.mark.parametrize(("channel", "expected"), [("", []), ("log_lines: 2", ["two", "three"])])
def test_log_lines_are_sent_only_on_request(alerts, channel, expected):
    alerts.start_service("load: {}", channel)
    log = alerts.open_log("load.log")
    log.write(b"one\n" * 50_000 + b"two\r\n\x1b[31mthree\n")
    log.close()
    alerts.insert_runs([("load", parse_test_time("20 01:00"), 1, "failed", "load.log")])
    [event] = alerts.evaluate_at("20 01:01")
    assert event["log_lines"] == expected
    assert ("three" in event["message"]) == bool(expected)
