import pytest

from tests.support.file_source import FileScheduler, install_file_source
from tests.support.source_contract import SourceProject


@pytest.fixture
def scheduler(tmp_path, monkeypatch):
    install_file_source(monkeypatch, tmp_path)
    return FileScheduler(tmp_path / "state.json")


@pytest.fixture
def project(scheduler, tmp_path, monkeypatch):
    """A project in the working directory, whose source `remote` reads `scheduler`."""
    monkeypatch.chdir(tmp_path)
    return SourceProject(tmp_path, scheduler.settings)
