import zoneinfo
from pathlib import Path

import pytest

from pyscheduler.config import load_config, local_timezone
from tests.support.commands import run_cli

CONFIG = """\
store: runs.db
jobs:
  backup: {external: true, schedule: "15 2 * * *"}
  report: {command: "true", schedule: "15 2 * * *"}
  pinned: {external: true, schedule: "15 2 * * *", timezone: Europe/Oslo}
"""
TOKYO_PATH = next(
    (path for root in zoneinfo.TZPATH if (path := Path(root, "Asia/Tokyo")).exists()), None
)
pytestmark = pytest.mark.skipif(not TOKYO_PATH, reason="the system has no time zone database")


@pytest.fixture(autouse=True)
def localtime_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TZ", "America/Lima")
    monkeypatch.setattr(local_timezone, "LOCALTIME_PATH", path := tmp_path / "localtime")
    path.symlink_to(TOKYO_PATH)
    Path("scheduler.yaml").write_text(CONFIG)
    return path


def test_machine_zone_is_that_of_linked_or_copied_localtime(localtime_path):
    assert local_timezone.find_machine_timezone().key == "Asia/Tokyo"
    localtime_path.unlink()
    localtime_path.write_bytes(TOKYO_PATH.read_bytes())
    assert local_timezone.find_machine_timezone().key == "Asia/Tokyo"
    localtime_path.write_bytes(b"TZif of a zone with no name")
    assert local_timezone.find_machine_timezone() is None


def test_import_ignores_shell_zone():
    result = run_cli("import", "crontab", "-", input="30 2 * * * dump\n")
    assert "timezone: Asia/Tokyo" in result.stdout


def test_only_external_jobs_default_to_machine_zone():
    zones = [job.zone.key for job in load_config("scheduler.yaml").jobs.values()]
    assert zones == ["Asia/Tokyo", "UTC", "Europe/Oslo"]
    warning = " ".join(run_cli("validate").stderr.split())
    assert "Asia/Tokyo (this machine's zone) applies to backup" in warning
    assert "UTC (the default) applies to report" in warning


def test_takeover_of_external_job_needs_explicit_zone():
    runs = "job,start,end,state\nreport,2027-01-04T02:15Z,2027-01-04T02:16Z,success\n"
    run_cli("import", "runs", "-", input=runs)
    result = run_cli("tick", "--every", "1h")
    assert (result.exit_code, "`timezone`" in result.stderr) == (2, True)
    Path("scheduler.yaml").write_text(f"timezone: UTC\n{CONFIG}")
    assert run_cli("tick", "--every", "1h").exit_code == 0
