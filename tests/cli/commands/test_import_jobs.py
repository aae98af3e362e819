import os
import pwd
import subprocess
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

from pyscheduler.config import load_config
from pyscheduler.importers.crontab.cron_host import CronHost
from pyscheduler.importers.crontab.jobs import build_crontab_config
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli, run_cli_json

CRONTAB = """\
TOKEN=swordfish
RANDOM_DELAY=90
# Says "hello": {to} [all]
* * * * * KEY=swordfish /bin/echo hello
61 * * * * late --password swordfish
CRON_TZ=Asia/Tokyo
@reboot no
@daily /opt/2024
"""
TIMER = "[Timer]\nOnCalendar=daily\nRandomizedDelaySec=90\n"


@pytest.fixture(autouse=True)
def scheduler_files(temporary_cwd):
    Path("my.cron").write_text(CRONTAB)
    Path("a.timer").write_text(TIMER)
    Path("a.service").write_text("[Service]\nExecStart=/bin/true\n")


def import_crontab(*args, **options):
    return run_cli("import", "crontab", *args, **options)


def test_config_goes_to_stdout_and_diagnostics_to_stderr():
    result = import_crontab("-", "--timezone", "europe/oslo", input=CRONTAB)
    assert result.exit_code == 0
    assert "in Europe/Oslo" in result.stderr
    assert "<stdin>:5: skipped: '61' is not valid as the cron minute" in result.stderr
    assert "swordfish" not in result.output
    Path("out.yaml").write_text(result.stdout)
    written = load_config("out.yaml").jobs
    in_memory = build_crontab_config(CRONTAB, "my.cron", CronHost(zone=ZoneInfo("Europe/Oslo")))[
        0
    ].jobs
    assert list(written) == ["echo-hello", "no", "2024"]
    for name, job in written.items():
        assert structs.replace(job, cwd=None, location=in_memory[name].location) == in_memory[name]


@pytest.mark.parametrize("steps", [("config", "wrap"), ("wrap", "config"), ("redirect", "wrap")])
def test_wrapped_lines_record_to_configured_store(steps, tmp_path):
    for step in steps:
        if step == "wrap":
            line = import_crontab("my.cron", "--wrap").stdout.splitlines()[3]
        elif step == "config":
            import_crontab("my.cron", "-o", "scheduler.yaml")
        else:
            Path("scheduler.yaml").touch()
            Path("scheduler.yaml").write_text(import_crontab("my.cron").stdout)
    cron_options = {"env": {"PATH": "/usr/bin:/bin", "HOME": "/nowhere"}, "cwd": "/"}
    assert subprocess.check_output(line[10:], shell=True, timeout=30, **cron_options) == b"hello\n"
    (run,) = run_cli_json("runs")
    assert (run["job"], run["state"]) == ("echo-hello", "success")
    assert run["scheduled_for"]


def test_wrapping_preserves_config_and_is_idempotent():
    config = import_crontab("my.cron", "--store", "other.db").stdout
    import_crontab("my.cron", "--store", "other.db", "--wrap", "-o", "wrapped.cron")
    assert Path("wrapped.cron").stat().st_mode & 0o077 == 0
    assert import_crontab("wrapped.cron").stdout == config
    assert import_crontab("wrapped.cron", "--wrap").stdout == Path("wrapped.cron").read_text()


def test_store_mismatch_is_reported():
    import_crontab("my.cron", "-o", "scheduler.yaml")
    assert (
        "set its `store:` to" in import_crontab("my.cron", "--wrap", "--store", "other.db").stderr
    )


def test_wrapping_preserves_non_utf8_bytes():
    text = b"# caf\xe9\n@daily /opt/caf\xe9\n"
    assert import_crontab("-", "--wrap", input=text).stdout_bytes.endswith(b"-c '/opt/caf\xe9'\n")
    import_crontab("-", "-o", "scheduler.yaml", input=text)
    assert list(Workspace().config.jobs) == ["caf"]


def test_multiple_users_get_shared_store_and_setup_steps():
    Path("cron.d").mkdir()
    Path("cron.d/a").write_text("@daily first-user a\n@daily second-user b\n")
    Path("cron.d/a.dpkg-old").write_text("@daily first-user old\n")
    assert "store: /var/lib/pysched/runs.db" in import_crontab("cron.d").stdout
    result = import_crontab("cron.d", "--wrap", "-o", "new")
    assert os.listdir("new") == ["a"]
    assert Path("new/a").read_text().count("--store /var/lib/pysched/runs.db") == 2
    assert "usermod -aG pysched second-user" in result.stderr
    assert (
        "dedicated directory" in import_crontab("cron.d/a", "--wrap", "--store", "here.db").stderr
    )


def test_current_user_in_system_crontab_needs_no_setup():
    line = f"@daily {pwd.getpwuid(os.geteuid()).pw_name} a\n"
    result = import_crontab("-", "--system", "--wrap", input=line)
    assert str(Workspace().store_path) in result.stdout and "sudo" not in result.stderr


def test_update_applies_timer_change_and_keeps_manual_edits():
    run_cli("import", "systemd", ".", "-o", "scheduler.yaml", "--timezone", "Asia/Tokyo")
    with open("scheduler.yaml", "a") as config:
        config.write("    depends_on: b\n  b: {external: true}\n")
    assert Workspace().config.jobs["a"].jitter == 90
    Path("a.timer").write_text("[Timer]\nOnCalendar=weekly\nOnCalendar=monthly\n")
    assert "Rescheduled: a" in run_cli("import", "systemd", "a.timer", "--update").stderr
    job = Workspace().config.jobs["a"]
    assert (job.jitter, job.depends_on[0].job, job.zone.key) == (0, "b", "Asia/Tokyo")
    assert len(job.schedule.clocks) == 2


def test_new_lines_inherit_zone_of_imported_jobs():
    Path("scheduler.yaml").write_text("jobs:\n")
    import_crontab("-", "--update", "--timezone", "Asia/Tokyo", input="@daily a\n")
    import_crontab("-", "--update", input="@daily a\n@daily b\n")
    assert [job.zone.key for job in Workspace().config.jobs.values()] == ["Asia/Tokyo"] * 2


def test_drop_ins_are_printed_or_written_to_directory():
    heading, _, text = run_cli("import", "systemd", "a.timer", "--wrap").stdout.partition("\n")
    assert heading == "# /etc/systemd/system/a.service.d/zz-pysched.conf"
    run_cli("import", "systemd", "a.timer", "--wrap", "-o", "new")
    assert Path("new/a.service.d/zz-pysched.conf").read_text() == text


@pytest.mark.parametrize(
    ("args", "stdin", "message"),
    [
        (["my.cron", "-o", "a.timer"], "", "already exists; to update it"),
        (["my.cron", "--wrap", "-o", "a.timer"], "", "already exists"),
        (["missing"], "", "missing: cannot be read"),
        (["my.cron", "--update"], "", "no config to update"),
        (["my.cron", "--update", "--wrap"], "", "neither"),
        (["my.cron", "a.timer", "--wrap"], "", "pass an output directory"),
        (["my.cron", "--timezone", "Oslo"], "", "Europe/Oslo"),
        (["-", "--wrap"], "@daily root a\n", "add --system or --no-system"),
        (["-"], CRONTAB.encode("utf-16"), "save it as UTF-8"),
        pytest.param(["-"], "#" * 2_000_001, "limit of 2 MB", id="oversized"),
    ],
)
def test_errors_exit_2_and_write_nothing(args, stdin, message):
    result = import_crontab(*args, input=stdin)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert Path("a.timer").read_text() == TIMER
