import pytest

from tests.support.hosts.root_directory import RootDirectory


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return RootDirectory(tmp_path)
