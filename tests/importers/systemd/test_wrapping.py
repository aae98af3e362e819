import shutil
import subprocess
from pathlib import Path

import pytest

from pyscheduler.importers.exec_wrapper import ExecWrapper
from pyscheduler.importers.systemd.wrapping import wrap_services

DAILY_TIMER = "[Timer]\nOnCalendar=daily\n"
SERVICE = "[Service]\nType=oneshot\nExecStart=/bin/true\n"
WRAPPER = ExecWrapper(Path("/home/a/runs.db"), Path("/bin/pysched"), Path("/bin/python"))
EXEC_PREFIX = "/bin/pysched exec --store /home/a/runs.db"


def build_drop_in(import_units, service, wrapper=WRAPPER):
    wrap_result = wrap_services(
        import_units({"a.timer": DAILY_TIMER, "a.service": service}), wrapper
    )
    return wrap_result.files.get("a.service.d/zz-pysched.conf"), wrap_result


def test_drop_in_preserves_prefixes_quotes_and_variables(import_units):
    exec_start = r"""ExecStart=-+/bin/echo "a ; b"  $X %i \; ; "-/opt/my tool" 'c  d'"""
    text, _ = build_drop_in(
        import_units, f"[Service]\nType=oneshot\nProtectSystem=strict\n{exec_start}\n"
    )
    assert text.splitlines() == [
        "[Service]",
        "ExecStart=",
        rf'ExecStart=-+{EXEC_PREFIX} --cgroup-signals a -- /bin/echo "a ; b" $X %i \;',
        f"""ExecStart=-{EXEC_PREFIX} --cgroup-signals a -- "/opt/my tool" 'c  d'""",
        "ReadWritePaths=-/home/a",
    ]


def test_rewrapping_uses_original_service_command(import_units):
    text, _ = build_drop_in(import_units, SERVICE)
    import_result = import_units({"a.service.d/zz-pysched.conf": text})
    (job,) = import_result.jobs
    assert (job.name, [clock.expression for clock in job.clocks]) == ("a", ["daily"])
    assert import_result.store_paths == [WRAPPER.store_path]
    assert build_drop_in(import_units, SERVICE)[0] == text
    edited_text, _ = build_drop_in(import_units, SERVICE.replace("true", "false"))
    assert edited_text == text.replace("true", "false")


@pytest.mark.parametrize(
    ("line", "expected_reason"),
    [
        ("Type=notify", "Type=notify"),
        ("ExecStart=@/bin/sh name", "prefix @"),
        ("ExecStart=bin/tool", "starts with /"),
        ("ExecStart=", "no ExecStart"),
        ("ProtectHome=yes", "ProtectHome= hides"),
        ("RootDirectory=/srv/jail", "RootDirectory="),
        ("SystemCallFilter=~@privileged", "SystemCallFilter="),
    ],
)
def test_unwrappable_service_gets_no_drop_in(import_units, line, expected_reason):
    text, wrap_result = build_drop_in(import_units, f"{SERVICE}{line}\n")
    assert text is None
    assert expected_reason in wrap_result.unwrapped[0].reason


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_drop_in_passes_systemd_verify(import_units, tmp_path):
    text, _ = build_drop_in(
        import_units, SERVICE, ExecWrapper.from_installation(Path('/srv/50% "odd" $x/runs.db'))
    )
    import_units({"a.service.d/zz-pysched.conf": text})
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "a.service"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert process.returncode == 0 and "a.service" not in process.stderr


def test_environment_file_cannot_break_wrapper(import_units):
    text, _ = build_drop_in(import_units, "[Service]\nEnvironmentFile=-/a\nExecStart=true\n")
    assert "ExecStart=/bin/python -EPm pyscheduler exec" in text
    assert text.endswith("/bin/true\n")


def test_success_exit_status_is_imported_and_passed_to_wrapper(import_units):
    service = f"{SERVICE}SuccessExitStatus=24 TEMPFAIL SIGKILL\nKillMode=mixed\n"
    assert "runs.db --success-exit-codes 24,75,137 a --" in build_drop_in(import_units, service)[0]
    assert import_units({}).jobs[0].success_exit_codes == (24, 75, 137)


@pytest.mark.parametrize("setting", ["DynamicUser=yes", "WatchdogSec=5", "MemoryMax=20M"])
def test_service_that_wrapper_could_break_is_not_wrapped(import_units, tmp_path, setting):
    (private_directory := tmp_path / "private").mkdir(0o700)
    wrapper = ExecWrapper(Path("/srv/runs.db"), None, private_directory)
    assert build_drop_in(import_units, SERVICE, wrapper)[0]
    assert build_drop_in(import_units, f"{SERVICE}{setting}\n", wrapper)[0] is None
