import json
import os
import subprocess
import sys
from pathlib import Path

from pyscheduler.runner.job_definitions import CONFLICT_BACKOFF_SECONDS, compute_definition_hash
from tests.support.configs import parse_test_time
from tests.support.simulation import Simulation, build_config

PRINT_HASHES_SCRIPT = """
import sys
from pyscheduler.config import load_config
from pyscheduler.runner.job_definitions import compute_definition_hash
print([compute_definition_hash(job) for job in load_config(sys.argv[1]).jobs.values()])
"""


def test_definition_hash_is_stable_across_processes(tmp_path):
    lines = (Path(__file__).parents[1] / "cases" / "firings.jsonl").read_text().splitlines()
    cases = [json.loads(line) for line in lines]
    jobs = {
        case["id"]: case["job"] | {"command": "x"}
        for case in cases
        if case.get("firings") and "calendar" not in case["job"]
    }
    jobs["calendar"] = {"command": "x", "schedule": "@daily", "calendar": "c"}
    calendars = {
        "c": {"days": ["mon", "fri"], "holidays": ["NYSE", "DE"], "except": ["2027-01-08"]}
    }
    (tmp_path / "c.yaml").write_text(json.dumps({"calendars": calendars, "jobs": jobs}))
    command = [sys.executable, "-c", PRINT_HASHES_SCRIPT, tmp_path / "c.yaml"]
    first_output, second_output = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first_output == second_output and len(set(first_output.split())) > 100


def test_definition_hash_covers_only_scheduling_keys():
    def compute_hash(keys, top_level_yaml=""):
        config = build_config(f'a: {{schedule: "0 1 * * *", {keys}}}\nb: {{}}', top_level_yaml)
        return compute_definition_hash(config.jobs["a"])

    assert compute_hash("") == compute_hash("command: y, timeout: 1h, tags: x", "tick_every: 1h")
    changes = ("", "timezone: Asia/Tokyo", "depends_on: b", "enabled: false", "external: true")
    assert len(set(map(compute_hash, changes))) == len(changes)


def test_runner_backs_off_after_conflicting_definition(create_simulation):
    old_runner = create_simulation('a: {schedule: "15 2 * * *"}\n').run_until("02:14:30")
    new_config = build_config('a: {schedule: "45 2 * * *"}')
    Simulation(old_runner.store, new_config, "02:14:30").run_until(0).close()
    backoff_end = parse_test_time("02:14:31") + CONFLICT_BACKOFF_SECONDS
    assert old_runner.run_until(backoff_end).format_runs() == []
    assert old_runner.run_until("3 03:00").format_runs() == ["a 3 02:15"]
