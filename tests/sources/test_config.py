"""The `sources` section, and the merge of synced jobs with the config's."""

import pytest

from pyscheduler.config import ConfigError
from pyscheduler.config.sections.sources import parse_source_options
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.model.jobs import Dependency


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("sources:\n  a: {type: fiel}", "2: source 'a': unknown source type 'fiel'; did you mean"),
        ("sources:\n  a: {}", "2: source 'a': 'type' is missing"),
        ("sources:\n  a: file", "2: source 'a': expected `key: value` lines"),
        ("sources:\n  a: {type: file}", "2: 'path' is missing"),
        ("sources:\n  a: {type: file, path: x,\n    intervall: 1s}", "3: unknown key 'intervall'"),
        ("sources:\n  a: {type: file, path: x, interval: 0s}", "2: interval: cannot be zero"),
        ("sources:\n  ../a: {type: file, path: x}", "2: source name '../a' must be"),
        ("sources: {a: {type: file, path: x}}\njobs: {a/b: {command: x}}", "2: job 'a/b' belongs"),
        ("sources: {a: {type: file, path: x}}\njobs: {b/c: {}}", "2: job 'b/c' has no command"),
    ],
)
def test_invalid_section_is_one_error_with_its_line(project, text, expected_message):
    project.config_path.write_text(text)
    with pytest.raises(ConfigError) as error:
        _ = project.config
    assert len(error.value.mistakes) == 1
    assert f"scheduler.yaml:{expected_message}" in str(error.value)


def test_source_option_is_named_after_its_argument(scheduler):
    assert list(parse_source_options(["file:/a/db 1.json", "file:/a/db 1.json"])) == ["db-1"]
    for texts in (["file"], ["files:x"], ["file:/a/x", "file:/b/x"]):
        with pytest.raises(InvalidValue, match="--source"):
            parse_source_options(texts)


def test_config_adds_keys_to_a_synced_job(scheduler, project):
    scheduler.set_job("dump", settings={"tags": ["db"], "owner": "storage"})
    scheduler.set_job("index", None, {"depends_on": "dump"})
    project.write_config(
        scheduler.settings | {"tags": "prod"},
        """
defaults: {schedule: "0 9 * * *", timezone: Asia/Tokyo}
jobs:
  prices: {command: ./prices}
  remote/dump: {timezone: Europe/Berlin, tags: [nightly]}
  remote/index: {depends_on: prices, deadline: "06:00"}
""",
    )
    project.sync_once()
    dump, index = (project.config.jobs[f"remote/{name}"] for name in ("dump", "index"))
    assert (dump.owner, dump.tags) == ("storage", ("db", "prod", "nightly"))
    assert str(dump.clock_schedule.zone) == "Europe/Berlin"
    assert index.depends_on == (Dependency("remote/dump"), Dependency("prices"))
    assert index.deadline and index.is_follower and str(index.zone) == "UTC"


def test_job_with_invalid_settings_is_listed_with_the_reason(scheduler, project):
    scheduler.set_job("broken", "61 * * * *", {"depends_on": "absent"})
    scheduler.set_job("dump")
    project.sync_once()
    broken = project.config.jobs["remote/broken"]
    assert broken.is_manual and "61" in broken.origin.notes[0]
    assert project.config.jobs["remote/dump"].clock_schedule
