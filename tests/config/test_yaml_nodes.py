import pytest
import yaml

from pyscheduler.config.errors import ConfigError
from pyscheduler.config.yaml_nodes import parse_yaml


def parse_or_get_error_line(source):
    try:
        return parse_yaml(source, "a.yaml", [])
    except ConfigError as error:
        return str(error).partition(" ")[0]


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbfa: &x [1, '2', \"\\xe9\"]\r\nb: *x\r\nc: |\r\n  text\r\n",
        b'a: 1\nb: "\\ud800"',
        b'a: 1\nb: "\\UFFFFFFFF"',
        b"a: 1\nb: caf\xe9",
        b"a: 1\nb: \x1b",
        b"a: 1\nb: [",
    ],
)
def test_result_is_the_same_without_libyaml(source, monkeypatch):
    expected = parse_or_get_error_line(source)
    monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    assert parse_or_get_error_line(source) == expected
