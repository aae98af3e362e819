"""Run the examples in the schedule documentation."""

import doctest
import re
from datetime import datetime, timedelta
from pathlib import Path
from textwrap import indent

import jsonschema
import pytest
import yaml

from pyscheduler.config import build_json_schema, load_config
from pyscheduler.schedule.forecast import forecast

DOCS = Path(__file__).parents[2] / "docs"
RECIPES = (DOCS / "recipes.md").read_text().split("\n## ")[1:]
REFERENCE = (DOCS / "schedules.md").read_text()


def find_code_blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def load_config_text(text, directory):
    (directory / "scheduler.yaml").write_text(text)
    return load_config(directory / "scheduler.yaml")


def parse_yaml_without_timestamps(text):
    """Parse `text` as an editor does: YAML 1.2 has no timestamp type."""

    class Loader(yaml.SafeLoader):
        pass

    Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_scalar)
    return yaml.load(text, Loader)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_recipe_fires_at_documented_times(recipe, tmp_path):
    (source,) = find_code_blocks("yaml", recipe)
    (documented_output,) = find_code_blocks("text", recipe)
    config = load_config_text(source, tmp_path)
    heading, *expected = documented_output.splitlines()
    start = datetime.fromisoformat(heading.removeprefix("after ")).replace(tzinfo=config.zone)
    actual = [
        f"{entry.expected_start.astimezone(config.zone):%a %F %R}"
        + "".join(f" {name}={value}" for name, value in entry.params.items())
        for entry in forecast(config, start, start + timedelta(days=150))
    ]
    assert expected and actual[: len(expected)] == expected
    jsonschema.validate(parse_yaml_without_timestamps(source), build_json_schema())


FILTERS = re.findall(r"`(\{(?:is|on|at|between)_\w+: .*?\})`", REFERENCE)


@pytest.mark.parametrize(
    "source",
    [
        *find_code_blocks("yaml", REFERENCE),
        *(f"schedule: {{every: 1h, filters: [{text}]}}" for text in FILTERS),
    ],
)
def test_reference_example_loads_and_matches_schema(source, tmp_path):
    if source.startswith("schedule:"):
        source = f"jobs:\n  job:\n    command: ./job\n{indent(source, '    ')}"
    (job,) = load_config_text(source, tmp_path).jobs.values()
    assert job.schedule.first_after(0)
    jsonschema.validate(parse_yaml_without_timestamps(source), build_json_schema())


def test_python_example():
    results = doctest.testfile(str(DOCS / "schedules.md"), module_relative=False)
    assert results.attempted and not results.failed
