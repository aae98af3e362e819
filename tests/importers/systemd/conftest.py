import pytest

from pyscheduler.importers.systemd.jobs import import_timers


@pytest.fixture
def import_units(tmp_path):
    """A function that writes `{relative path: text}` to a unit directory and imports it."""

    def write_and_import(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return import_timers([tmp_path])

    return write_and_import
