import os
import pwd

import pytest

from pyscheduler.importers.host import get_traversed_paths, has_permission, read_user_crontab


def test_symlink_through_private_directory_is_inaccessible(tmp_path):
    """Model a virtual environment whose Python is linked through another user's ~/.pyenv."""
    other_user = pwd.getpwnam("nobody")
    (tmp_path / "home").mkdir(0o700)
    (tmp_path / "home/version").symlink_to("/bin")
    (tmp_path / "indirect").symlink_to("home/version/sh")
    assert tmp_path / "home" in get_traversed_paths(tmp_path / "indirect")
    assert has_permission(other_user, (tmp_path / "indirect").resolve(), os.X_OK)
    assert not has_permission(other_user, tmp_path / "indirect", os.X_OK)


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ('echo "@daily x $1"', "@daily x -l\n"),
        ("echo no crontab >&2; exit 1", None),
        ("exec sleep 30", None),
    ],
)
def test_read_user_crontab(tmp_path, monkeypatch, script, expected_text):
    (tmp_path / "crontab").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "crontab").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    assert read_user_crontab(timeout_seconds=0.1 if "sleep" in script else 30) == expected_text


def test_read_user_crontab_without_cron_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert read_user_crontab() is None
