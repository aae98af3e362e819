"""Definition hashes are stored. If one changes, an upgraded runner treats the job as redefined."""

import json
from pathlib import Path

import pytest

from pyscheduler.runner.job_definitions import compute_definition_hash
from tests.support.simulation import build_config

CASES_PATH = Path(__file__).parents[1] / "cases" / "definitions.jsonl"
CASES = [json.loads(line) for line in CASES_PATH.read_text().splitlines()]
CALENDARS = "calendars: {exchange: {days: mon-fri, holidays: NYSE, except: [2027-11-26]}}"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hash_equals_that_of_release_0_1_0(case):
    config = build_config(f"a: {json.dumps(case['job'])}", CALENDARS)
    assert compute_definition_hash(config.jobs["a"]) == case["hash"]
