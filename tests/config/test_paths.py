from pathlib import Path
from random import Random

import pytest

from pyscheduler.config import ConfigError, load_config
from pyscheduler.config.lookup import read_top_level_key
from pyscheduler.config.paths import find_config, find_store, get_user_directory
from pyscheduler.config.yaml_nodes import parse_yaml
from tests.support.configs import write_files


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_config_precedence_is_option_env_cwd_user_directory(tmp_path, monkeypatch):
    assert find_config() is None
    assert write_files(get_user_directory("config"), "jobs:") == find_config()
    assert write_files(tmp_path, "jobs:") == find_config().absolute()
    monkeypatch.setenv("PYSCHED_CONFIG", "absent.yaml")
    assert find_config() == Path("absent.yaml")
    assert find_config("given.yaml") == Path("given.yaml")


def test_default_store_is_in_user_data_directory():
    assert find_store() == get_user_directory("data") / "runs.db"
    assert find_store().is_relative_to(Path.home())


def test_store_env_variable_overrides_config(tmp_path, monkeypatch):
    write_files(tmp_path, "store: a.db\njobs:")
    monkeypatch.setenv("PYSCHED_STORE", "b.db")
    assert find_store() == tmp_path / "b.db"


@pytest.mark.parametrize(
    ("text", "store"),
    [
        ("jobs: {restore: {command: x, env: {store: no}}}", ".pysched/runs.db"),
        ("store: ~\njobs:", ".pysched/runs.db"),
        ("jobs:\r\nStore: 'my runs.db'  # shared\r\n", "my runs.db"),
        ("\ufeffstore: a.db\njobs:", "a.db"),
        ("store: /srv/a.db\njobs:", "/srv/a.db"),
        ("store:\n  a.db\njobs:", "a.db"),
        ('{"jobs": {}, "store": "a.db"}', "a.db"),
        ("x-path: &path a.db\nstore: *path\njobs:", "a.db"),
    ],
)
def test_find_store_matches_load_config(tmp_path, text, store):
    path = write_files(tmp_path / "etc", text)
    assert find_store("etc/scheduler.yaml") == load_config(path).store == tmp_path / "etc" / store


def test_find_store_tolerates_invalid_or_missing_config(tmp_path):
    write_files(tmp_path, "jobs: [\n\t}\nstore: ~/a.db\n")
    assert find_store() == Path.home() / "a.db"
    assert find_store("etc/absent.yaml") == tmp_path / "etc/.pysched/runs.db"


def test_top_level_key_matches_yaml_parser(tmp_path):
    random, path, values = Random(1), tmp_path / "scheduler.yaml", set()
    tokens = [*" \t\r#:'\"-~.&*", " ", "a", "b.db", "/srv/", "null", "\u00e9"]
    for _ in range(3000):
        line = random.choice(["store: ", "store: ", "store:"])
        source = (line + "".join(random.choices(tokens, k=random.randrange(5))) + "\n").encode()
        path.write_bytes(source)
        try:
            items = parse_yaml(source, "", []).value
            node = items["store"][1] if isinstance(items, dict) and "store" in items else None
        except ConfigError:
            node = None
        expected = node.value if node and isinstance(node.value, str) and not node.is_null else None
        assert read_top_level_key(path, "store") == expected, source
        values.add(expected)
    assert {None, "a", "/srv/b.db", "-a"} <= values
