import pytest

from tests.support import timeline


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "xterm-256color")


@pytest.fixture
def shop(tmp_path):
    return timeline.build_shop_fixture(tmp_path)
