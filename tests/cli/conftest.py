import pytest


@pytest.fixture(autouse=True)
def temporary_cwd(tmp_path, monkeypatch):
    """Change to `tmp_path`, since commands search the working directory for a config."""
    monkeypatch.chdir(tmp_path)
