"""Comparison of text with a saved file. `UPDATE_SNAPSHOTS=1` rewrites the file first."""

import os


def assert_matches_snapshot(text, snapshot_path):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot_path.write_text(f"{text}\n", encoding="utf-8")
    assert f"{text}\n" == snapshot_path.read_text(encoding="utf-8")
