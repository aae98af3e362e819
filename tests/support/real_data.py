"""Third-party crontabs, timers and run histories, kept in `shared/real` beside the checkout.

Tests that need them are skipped if that directory does not exist.
"""

import json
from pathlib import Path

REPOSITORY_ROOT = next(path for path in Path(__file__).parents if (path / "Makefile").exists())
REAL_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "real"


def list_trace_paths():
    return sorted(REAL_DATA_DIRECTORY.glob("traces/*.csv"))


def read_import_cases():
    """Return the expected import result of each crontab and timer."""
    path = REAL_DATA_DIRECTORY / "expected.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
