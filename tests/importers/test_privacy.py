import os
import stat
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import run_cli
from tests.support.recording import PYSCHED

CRONTAB = "# the password is swordfish\n0 2 * * * /bin/dump\n"


@pytest.fixture(autouse=True)
def crontab_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    previous_umask = os.umask(0o022)
    Path("my.cron").write_text(CRONTAB)
    yield
    os.umask(previous_umask)


def read_config_mode():
    return stat.S_IMODE(os.stat("scheduler.yaml").st_mode)


@pytest.mark.parametrize(("source_mode", "expected_mode"), [(0o640, 0o600), (0o644, 0o644)])
@pytest.mark.parametrize("options", ["-o scheduler.yaml", "--update"])
def test_config_is_as_private_as_its_source(options, source_mode, expected_mode):
    os.chmod("my.cron", source_mode)
    if options == "--update":
        Path("scheduler.yaml").write_text("jobs:\n  a: {command: x}\n")
    assert run_cli("import", "crontab", "my.cron", *options.split()).exit_code == 0
    assert read_config_mode() == expected_mode


def test_redirected_config_from_stdin_is_private():
    with open("scheduler.yaml", "w") as output:
        command = [*PYSCHED, "import", "crontab", "-"]
        subprocess.run(command, input=CRONTAB, text=True, stdout=output, check=True)
    assert read_config_mode() == 0o600


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_timer_config_is_as_private_as_its_service(mode):
    Path("a.timer").write_text("[Timer]\nOnCalendar=daily\n")
    Path("a.service").write_text("[Unit]\nDescription=swordfish\n[Service]\nExecStart=/bin/true\n")
    os.chmod("a.service", mode)
    assert run_cli("import", "systemd", "a.timer", "-o", "scheduler.yaml").exit_code == 0
    assert read_config_mode() == mode
