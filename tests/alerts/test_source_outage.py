"""The alerts of synced jobs while their source is down."""

from tests.support.file_source import FileScheduler, install_file_source
from tests.support.source_contract import SourceProject
from tests.support.timeline import parse_test_time


def test_outage_does_not_resolve_a_missed_job(alerts, tmp_path, monkeypatch):
    install_file_source(monkeypatch, tmp_path)
    scheduler = FileScheduler(tmp_path / "state.json")
    scheduler.set_job("dump")
    scheduler.report_run("dump", "success", parse_test_time("19 02:00"))
    channels = f"timezone: UTC\nalerts: {{hook: '{alerts.webhook.url}'}}"
    project = SourceProject(tmp_path, scheduler.settings, channels)

    def get_events_at(time_text, error=None):
        scheduler.update_state(error=error)
        project.sync_once(parse_test_time(time_text))
        return [(event["event"], event["kind"]) for event in alerts.evaluate_at(time_text)]

    alerts.restart_service()
    assert get_events_at("20 09:00") == [("opened", "missed")]
    assert get_events_at("20 09:01", "connection refused") == [("opened", "source_down")]
    assert get_events_at("20 09:02") == [("resolved", "source_down")]
    scheduler.report_run("dump", "success", parse_test_time("20 09:03"))
    assert get_events_at("20 09:05") == [("resolved", "missed")]
