"""The API on a source's jobs."""

from tests.support.commands import run_cli_json
from tests.support.file_source import FileScheduler, install_file_source
from tests.support.source_contract import SourceProject
from tests.support.timeline import parse_test_time


def test_responses_match_cli_json(start_server, tmp_path, monkeypatch):
    install_file_source(monkeypatch, tmp_path)
    scheduler, start = FileScheduler(tmp_path / "state.json"), parse_test_time("20 02:00")
    project = SourceProject(tmp_path, scheduler.settings)
    project.sync_once(start - 60)
    server, now = start_server(), "2026-10-20T02:05Z"
    assert server.get(f"/api/jobs?now={now}").json == []
    for name, state, seconds in (("dump", "failed", 60), ("mail", "unknown", None)):
        scheduler.set_job(name)
        scheduler.report_run(name, state, start, seconds)
    project.sync_once(start + 290)
    for command in ("jobs", "runs", "forecast", "status"):
        assert server.get(f"/api/{command}?now={now}").json == run_cli_json(command, "--now", now)
    [run] = server.get(f"/api/runs?now={now}&job=remote/mail").json
    assert (run["state"], run["finished_at"]) == ("unknown", None)
    assert 'pysched_source_up{source="remote"}' in server.get("/metrics").text
