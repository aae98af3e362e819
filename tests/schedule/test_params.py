import json
from pathlib import Path

import msgspec
import pytest

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import Cron
from pyscheduler.schedule.model.planner_state import PendingEntry
from pyscheduler.schedule.params import format_params
from pyscheduler.tui.components.entry_summary import format_entry_params
from tests.support.commands import run_cli, run_cli_lines, write_project

PARAMS = {"full": True, "db": {"port": 5432, "host": None}, "tables": ["a", "007", 1.5]}
PARAMS_TEXT = 'db={"host":null,"port":5432} full=true tables=["a","007",1.5]'


def test_nested_params_reach_the_command_the_store_and_the_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_project("""
tick_every: 1d
jobs:
  export:
    command: echo "[$PYSCHED_PARAM_TABLES, $PYSCHED_PARAM_DB, $PYSCHED_PARAM_FULL]" > output.json
    schedule:
      cron: "@daily"
      params: {full: True, db: {port: 5432, host: null}, tables: [a, 007, 1.5]}
""")
    assert run_cli("tick", "--now", "2027-01-01T00:00").exit_code == 0
    assert json.loads(Path("output.json").read_text()) == [PARAMS["tables"], PARAMS["db"], True]
    for command in ("runs", "forecast"):
        assert any(PARAMS_TEXT in line for line in run_cli_lines(command))


def test_every_screen_formats_values_alike():
    clock = Cron("@daily", params=PARAMS)
    assert format_params(clock.params) == format_entry_params(clock.params) == PARAMS_TEXT
    assert PARAMS_TEXT.replace(" ", ", ") in clock.describe()


def test_decoded_planner_state_has_the_same_key_as_the_clock():
    entry = msgspec.json.decode(json.dumps(["2027-01-01", 1, PARAMS]), type=PendingEntry)
    assert frozenset(entry.params.items()) == frozenset(
        Cron("@daily", params=PARAMS).params.items()
    )


def test_clocks_differ_by_nested_types_and_not_by_key_order():
    assert Cron("@daily", params={"a": [1]}) != Cron("@daily", params={"a": [True]})
    clock = Cron("@daily", params={"a": {"x": 1, "y": 2}})
    assert clock == Cron("@daily", params={"a": {"y": 2, "x": 1}})


@pytest.mark.parametrize("value", [object(), [{1}], {1: 2}])
def test_value_that_is_not_json_is_rejected(value):
    with pytest.raises(InvalidValue, match="param 'a' must be"):
        Cron("@daily", params={"a": value})
