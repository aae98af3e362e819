import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from pyscheduler.config import load_config
from tests.support.commands import run_cli, run_cli_json


def test_template_is_valid_and_matches_schema():
    assert run_cli("init").exit_code == 0
    result = run_cli_json("validate")
    assert (result["valid"], result["warnings"], len(result["jobs"])) == (True, [], 3)
    schema = json.loads(run_cli("schema").stdout)
    jsonschema.validate(yaml.safe_load(Path("scheduler.yaml").read_text()), schema)


def test_existing_config_is_not_overwritten():
    Path("scheduler.yaml").write_text("mine")
    result = run_cli("init")
    assert (result.exit_code, "already exists" in result.stderr) == (2, True)
    assert Path("scheduler.yaml").read_text() == "mine"


def test_runs_recorded_without_config_stay_visible():
    run_cli("import", "runs", "-", input="job,start,end,state\nold,2025-06-02T01:00Z,,\n")
    assert "runs.db" in run_cli("init").stdout
    assert [run["job"] for run in run_cli_json("runs")] == ["old"]


@pytest.mark.parametrize("store", ["runs.db", 'é: #"{x}\\.db'])
def test_custom_config_and_store_paths(store):
    result = run_cli("init", "-c", "new directory/jobs.yaml", "--store", store)
    assert "pysched validate -c 'new directory/jobs.yaml'" in result.stdout
    assert load_config("new directory/jobs.yaml").store == Path(store).absolute()
