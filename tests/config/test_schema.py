"""Consistency of the JSON Schema, the loader and the docs."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from pyscheduler.config import ConfigError, build_json_schema
from tests.support.configs import load_config_text

VALIDATOR = Draft202012Validator(build_json_schema())
JOB_KEYS = list(build_json_schema()["$defs"]["job"]["properties"])

SAMPLE_VALUES = [
    *(None, True, 0, 7, 1.5, "", [], {}, [None], [1, True]),
    *("a", "Yes", "UTC", "5m", "MANUAL", "0 1 * * *", ["a"], ["0 1 * * *"], {"A": 1, "B": None}),
    {"job": "a", "on": "Failure", "run_date": -1},
    [{"job": "a", "run_date": "-1"}, "a"],
    {"every": "1h", "hours": [8, "9-11"], "days": "mon", "params": {"n": 1}},
    {"cron": "0 1 * * *", "day_or": "no", "dialect": "Debian", "filters": None},
    {"a": {"external": True}},
    {"a": None},
    *("Skip", "all", {"count": "2", "delay": "5m", "backoff": 1.5}),
]


def test_json_schema_is_valid():
    Draft202012Validator.check_schema(json.loads(json.dumps(build_json_schema())))


@pytest.mark.parametrize(
    "key", [*JOB_KEYS, *(f"/{key}" for key in build_json_schema()["properties"])]
)
def test_schema_accepts_every_config_that_loads(key):
    accepted = []
    for value in SAMPLE_VALUES:
        document = {"calendars": {"a": {}}, "jobs": {"a": {"external": True, "command": "x"}}}
        document["tick_every"] = "1h"
        (document if key[0] == "/" else document["jobs"]["a"])[key.lstrip("/")] = value
        with suppress(ConfigError):
            load_config_text(json.dumps(document))
            accepted.append(document)
    assert accepted
    assert [document for document in accepted if not VALIDATOR.is_valid(document)] == []


@pytest.mark.parametrize(
    "document",
    [
        {},
        {"jobs": {}, "timezon": "UTC"},
        {"jobs": {"a": {"comand": "x"}}},
        {"jobs": {"a": {"command": "x", "enabled": "maybe"}}},
        {"jobs": {"a": {"command": "x", "depends_on": {"job": "a", "run_date": 1}}}},
        {"jobs": {"a": {"command": "x", "depends_on": {"on": "done"}}}},
    ],
)
def test_schema_and_loader_reject_common_errors(document):
    assert not VALIDATOR.is_valid(document)
    with pytest.raises(ConfigError):
        load_config_text(json.dumps(document))


DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["config.md", "forecast.md"])
def test_documented_examples_load(page):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS_DIRECTORY / page).read_text(), re.DOTALL)
    assert examples and all(load_config_text(example).jobs for example in examples)


def test_every_key_is_documented():
    text = (DOCS_DIRECTORY / "config.md").read_text()
    assert [
        key for key in [*JOB_KEYS, *build_json_schema()["properties"]] if f"`{key}`" not in text
    ] == []
