import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import run_cli
from tests.support.nightly_chain import (
    build_now_option,
    build_run_row,
    parse_local_time,
    write_chain_project,
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_samples(time_text):
    text = run_cli("metrics", *build_now_option(time_text)).stdout
    return {
        (sample.name.removeprefix("pysched_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_of_a_running_chain():
    write_chain_project(build_run_row("dump", "01:00"))
    samples = read_samples("01:30")
    last_success = parse_local_time("2025-06-09 02:00")
    assert samples["job_last_success_timestamp_seconds", "dump"] == last_success
    assert samples["job_last_duration_seconds", "dump"] == 3600
    assert (samples["job_running", "dump"], samples["job_running", "index"]) == (1, 0)
    assert samples["job_next_start_timestamp_seconds", "index"] == parse_local_time("02:00")
    assert samples["deadline_slack_seconds", "report"] == 50 * 60
    assert ("deadline_slack_seconds", "dump") not in samples
    assert not any(value for key, value in samples.items() if key[0] == "problems")
    assert (samples["runner_up",], samples["runner_required",], samples["store_up",]) == (0, 0, 1)


def test_problems_and_sources_are_counted_and_names_are_escaped():
    write_chain_project(
        build_run_row("other", "00:00", "00:01", "failed"),
        extra_jobs='  "a\\"b\\\\c\\nd": {}\nsources: {web: {type: ssh, host: web}}\n',
    )
    samples = read_samples("00:30")
    assert samples["problems", "failed", "critical"] == 1
    assert samples["source_up", "web"] == 0
    assert samples["job_running", 'a"b\\c\nd'] == 0


def test_status_imports_neither_apprise_nor_prometheus_client():
    write_chain_project(extra_jobs="alerts: {hook: 'json://127.0.0.1:1'}\n")
    command = [sys.executable, "-X", "importtime", "-m", "pyscheduler", "status"]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "pyscheduler.reports.status" in imports
    assert "apprise" not in imports and "prometheus_client" not in imports
