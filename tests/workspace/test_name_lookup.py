from pyscheduler.workspace.name_lookup import list_job_names
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import NIGHTLY_CONFIG, write_project


def test_job_names_include_config_and_store_jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list_job_names(Workspace()) == []
    rows = "unconfigured,2025-06-02 01:00,,", "dump,2025-06-02 02:15,,"
    workspace = write_project(NIGHTLY_CONFIG, *rows)
    assert list_job_names(workspace) == ["dump", "index", "report", "unconfigured"]
