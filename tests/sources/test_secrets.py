import pytest

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.secrets import SecretReader


def build_reader(**options):
    return SecretReader(SourceConfig("etl", "airflow", options))


def test_token_is_read_from_each_origin_and_redacted(tmp_path, monkeypatch):
    monkeypatch.setenv("ETL_TOKEN", "s3cret")
    (path := tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    origins = {
        "token_env": "ETL_TOKEN",
        "token_file": path,
        "token_command": ("printenv", "ETL_TOKEN"),
    }
    for key, value in origins.items():
        reader = build_reader(**{key: value})
        assert reader.read_token() == "s3cret"
        assert reader.redact("Bearer s3cret") == "Bearer [redacted]"
    assert build_reader().read_token() is None


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"token_env": "ETL_UNSET"}, "ETL_UNSET is not set"),
        ({"token_command": "echo s3cret; echo s3cret >&2; exit 3"}, "exited with status 3"),
        ({"token_command": "echo s3cret; echo more"}, "must be one line"),
    ],
)
def test_error_gives_the_cause_without_the_secret(options, expected_message):
    with pytest.raises(SourceError, match=expected_message) as error:
        build_reader(**options).read_token()
    assert "s3cret" not in str(error.value)
