import os

import pytest
from hypothesis import settings

from tests.support.real_data import list_trace_paths

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_home(tmp_path_factory, monkeypatch):
    """Isolate every test from the real user's config, store and settings."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in list(os.environ):
        if name.startswith(("XDG_", "PYSCHED_")) or name == "NO_COLOR":
            monkeypatch.delenv(name)


@pytest.fixture(params=list_trace_paths(), ids=lambda path: path.stem)
def trace_path(request):
    """The path of each public run history in `REAL_DATA_DIRECTORY`."""
    return request.param
