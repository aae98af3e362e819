"""Valid configs and the `Config` that they produce."""

import os
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.config import load_config
from pyscheduler.schedule.model.jobs import Dependency
from tests.support.configs import (
    build_external_config,
    format_entries,
    load_config_text,
    run_forecast,
    write_files,
)


def test_all_job_keys_are_parsed(tmp_path):
    text = """
        timezone: Europe/Berlin
        jobs:
          a: {command: echo "$HOME" > out}
          b:
            command: [./index, --level, 3]
            cwd: work
            env: {LEVEL: 03, QUIET: yes, EMPTY: }
            depends_on: [a, {job: b, on: done, run_date: -2}]
            timezone: Asia/Tokyo
            enabled: false
            external: true
            grace: 15 minutes
            jitter: 1h30m
            description: Builds the index
            owner: search
            tags: [db, 2024]
    """
    config = load_config(str(write_files(tmp_path, text)))
    a, b = config.jobs.values()
    assert (a.command, a.cwd, a.zone.key) == ('echo "$HOME" > out', tmp_path, "Europe/Berlin")
    assert (a.enabled, a.external, a.grace, a.jitter, a.is_manual) == (True, False, 120, 0, True)
    assert (b.command, b.cwd) == (("./index", "--level", "3"), tmp_path / "work")
    assert b.env == {"LEVEL": "03", "QUIET": "yes", "EMPTY": ""}
    assert b.depends_on == (Dependency("a"), Dependency("b", "done", -2))
    assert (b.zone.key, b.enabled, b.external) == ("Asia/Tokyo", False, True)
    assert (b.grace, b.jitter) == (900, 5400)
    assert (b.description, b.owner, b.tags) == ("Builds the index", "search", ("db", "2024"))
    assert b.location == f"{tmp_path}/scheduler.yaml:5"


def test_only_jobs_is_required_and_timezone_defaults_to_utc(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    config = load_config_text("jobs:")
    assert (config.jobs, config.zone) == ({}, ZoneInfo("UTC"))


def test_dependency_cycle_loads():
    assert build_external_config("a: {depends_on: b}\nb: {depends_on: a}").graph.cyclic_jobs == {
        "a",
        "b",
    }


class TestYamlValues:
    @pytest.mark.parametrize("name", ["no", "off", "on", "2024", "08", "1e3", "null", "✏️ report"])
    def test_yaml_literals_are_valid_job_names(self, name):
        config = build_external_config(f"{name}: {{}}\nnext: {{depends_on: [{name}]}}")
        assert config.jobs["next"].depends_on == (Dependency(name),)
        assert name in config.jobs

    def test_times_and_leading_zeros_are_parsed_as_text(self):
        config = build_external_config("""
            a: {schedule: {every: 30m, filters: {at_time: 18:30}}}
            b: {schedule: {every: hourly, hours: 08}}
        """)
        assert format_entries(run_forecast(config)) == ["b 08:00", "a 18:30"]

    def test_keys_and_values_are_case_insensitive(self):
        config = load_config_text("""
            TimeZone: europe/berlin
            JOBS:
              A: {External: YES, Schedule: {Every: Daily, Days: TUE, Months: March}}
              b: {external: True, schedule: MANUAL, depends_on: {Job: A, ON: Failure}}
        """)
        assert format_entries(run_forecast(config, "1 00:00", "8 00:00")) == ["A 1 23:00"]
        assert config.jobs["b"].is_manual
        assert config.jobs["b"].depends_on == (Dependency("A", "failure"),)

    def test_scalar_is_parsed_as_single_item_list(self):
        job = build_external_config("a: {}\nb: {tags: db, depends_on: a}").jobs["b"]
        assert (job.tags, job.depends_on) == (("db",), (Dependency("a"),))

    def test_null_unsets_value_and_tilde_cwd_is_home_directory(self):
        config = load_config_text("""
            store: null
            jobs:
              a: {external: true, command: null, owner: ~, description: "null", tags: , cwd: ~}
        """)
        job = config.jobs["a"]
        assert (job.command, job.owner, job.description, job.tags) == (None, "", "null", ())
        assert (job.cwd, config.store.name) == (Path.home(), "runs.db")

    def test_anchors_and_merges(self):
        config = load_config_text("""
            x-nested: {first: &first {owner: one, tags: &tags [db]}}
            second: &second {owner: two, command: shared, grace: 1m}
            jobs:
              a: {grace: 5m, <<: [*first, *second]}
              b: &b {command: own, tags: *tags}
              c: *b
        """)
        a, b, c = config.jobs.values()
        assert (a.owner, a.command, a.grace, a.tags) == ("one", "shared", 300, ("db",))
        assert (b.tags, c.tags, c.command) == (("db",), ("db",), "own")

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    @pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
    def test_supported_encodings_and_newlines(self, tmp_path, encoding, newline):
        text = "---\njobs:\n\n  café:  \n    command: |\n      one\n      two\n"
        (path := tmp_path / "c.yaml").write_text(text, encoding, newline=newline)
        assert load_config(path).jobs["café"].command == "one\ntwo\n"


def test_job_overrides_defaults_and_merges_env():
    config = load_config_text("""
        defaults: {command: x, schedule: 0 1 * * *, tags: all, env: {A: 1, B: 1}}
        jobs:
          a:
          b: {tags: own, env: {B: 2}}
          c: {schedule: null, depends_on: a, env: {}}
    """)
    a, b, c = config.jobs.values()
    assert (a.tags, a.env, b.tags) == (("all",), {"A": "1", "B": "1"}, ("own",))
    assert (b.env, c.env, c.is_follower) == ({"A": "1", "B": "2"}, {}, True)
    assert format_entries(run_forecast(config)) == ["b 01:00", "a 01:00", "c 01:00 via a"]


class TestInclude:
    def test_includes_load_once_in_order_from_any_directory(self, tmp_path, monkeypatch):
        files = {
            "jobs.d/b.yaml": "include: [../*.yaml, deep/c.yaml]\njobs: {b: {}}",
            "jobs.d/a.yaml": "defaults: {owner: own}\njobs: {a: {depends_on: c}}",
            "jobs.d/deep/c.yaml": "jobs: {c: {}}",
            "jobs.d/empty.yaml": "# nothing yet",
            "jobs.d/.b.yaml.swp": "{",
        }
        main_config = (
            "include: [jobs.d/*, none/*]\ndefaults: {command: x, owner: all}\njobs: {main: {}}"
        )
        write_files(tmp_path / "odd [name]", main_config, files)
        monkeypatch.chdir(tmp_path)
        config = load_config("odd [name]/scheduler.yaml")
        owners = [(name, job.owner) for name, job in config.jobs.items()]
        assert owners == [("main", "all"), ("a", "own"), ("b", "all"), ("c", "all")]
        assert all(map(os.path.isabs, config.patterns))

    @pytest.mark.parametrize(("default", "directory"), [("", "."), ("cwd: work", "work")])
    def test_cwd_is_relative_to_defining_file(self, tmp_path, default, directory):
        main_config = f"include: sub/more.yaml\ndefaults: {{command: x, {default}}}"
        files = {"sub/more.yaml": "jobs: {a: {}, b: {cwd: own}}"}
        a, b = load_config(write_files(tmp_path, main_config, files)).jobs.values()
        assert (a.cwd, b.cwd) == (tmp_path / directory, tmp_path / "sub/own")
