"""Write real journal files with a synthetic history of Debian's cron and of timers."""

import hashlib
import subprocess
from pathlib import Path

from tests.support.integration import install_debian_packages

MACHINE_ID = "0123456789abcdef0123456789abcdef"
_COMMON_FIELDS = (
    f"_BOOT_ID={'b' * 32}\n_MACHINE_ID={MACHINE_ID}\n_HOSTNAME=example-host\n_UID=0\n_GID=0\n"
    "_SYSTEMD_SLICE=system.slice\n_CAP_EFFECTIVE=1ffffffffff\n_RUNTIME_SCOPE=system\nPRIORITY=6\n"
)
_CRON_FIELDS = (
    "SYSLOG_IDENTIFIER=CRON\nSYSLOG_FACILITY=9\n_TRANSPORT=syslog\n_COMM=cron\n"
    "_EXE=/usr/sbin/cron\n_CMDLINE=/usr/sbin/CRON -f\n_SYSTEMD_UNIT=cron.service\n"
    "_SYSTEMD_CGROUP=/system.slice/cron.service\n_AUDIT_LOGINUID=0\n"
)
_SYSTEMD_FIELDS = (
    "SYSLOG_IDENTIFIER=systemd\nSYSLOG_FACILITY=3\n_TRANSPORT=journal\n_COMM=systemd\n_PID=1\n"
    "_EXE=/usr/lib/systemd/systemd\n_CMDLINE=/sbin/init\n_SYSTEMD_UNIT=init.scope\n"
    "_SYSTEMD_CGROUP=/init.scope\nCODE_FILE=src/core/job.c\n"
)
_UNIT_MESSAGES = (
    ("7d4958e842da4a758f6c1cdc7b36dcc5", "Starting"),
    ("7ad2d189f7e94e70a38c781354912448", "Deactivated"),
    ("39f53479d3a045ac8e11786248231fbf", "Finished"),
)
ENTRIES_PER_RUN = 3


def write_history(root: Path, start: int, minute_count: int, cron_count: int, timer_count: int):
    """Define minutely jobs beneath `root`, and log each one's runs from the time `start`.

    Job `index` runs for `index + 1` seconds, so the runs of a minute overlap.
    """
    install_debian_packages("systemd-journal-remote")
    unit_directory = root / "etc/systemd/system"
    journal_directory = root / "var/log/journal" / MACHINE_ID
    for directory in (unit_directory / "timers.target.wants", journal_directory):
        directory.mkdir(parents=True, exist_ok=True)
    (root / "etc/machine-id").write_text(f"{MACHINE_ID}\n")
    lines = (f"* * * * * root /opt/line{index}\n" for index in range(cron_count))
    (root / "etc/crontab").write_text("".join(lines))
    for index in range(timer_count):
        timer = unit_directory / f"unit{index}.timer"
        timer.write_text("[Timer]\nOnCalendar=minutely\n")
        timer.with_suffix(".service").write_text("[Service]\nType=oneshot\nExecStart=/bin/true\n")
        (unit_directory / "timers.target.wants" / timer.name).symlink_to(f"../{timer.name}")
    export_path = root / "history.export"
    with export_path.open("w") as file:
        for minute in range(minute_count):
            for microseconds, fields in sorted(_iter_entries(minute, cron_count, timer_count)):
                file.write(f"__REALTIME_TIMESTAMP={start * 10**6 + microseconds}\n")
                file.write(f"__MONOTONIC_TIMESTAMP={microseconds}\n{_COMMON_FIELDS}{fields}\n")
    output_option = f"--output={journal_directory / 'system.journal'}"
    command = ["/lib/systemd/systemd-journal-remote", "--split-mode=none", output_option]
    subprocess.run([*command, export_path], check=True, capture_output=True)
    export_path.unlink()


def _iter_entries(minute, cron_count, timer_count):
    """Yield the time and the fields of each entry of one minute."""
    for index in range(max(cron_count, timer_count)):
        start = (minute * 60 + 1) * 10**6 + index
        end = start + (index + 1) * 10**6
        if index < cron_count:
            session = minute * cron_count + index + 1
            pid, fields = 2 * session % 4_000_000 + 2, f"{_CRON_FIELDS}_AUDIT_SESSION={session}\n"
            prefix = f"{fields}_PID={pid}\nMESSAGE=pam_unix(cron:session): session"
            yield start, f"{prefix} opened for user root(uid=0) by (uid=0)\n"
            yield start + 1000, f"{fields}_PID={pid + 1}\nMESSAGE=(root) CMD (/opt/line{index})\n"
            yield end + 1000, f"{prefix} closed for user root\n"
        if index < timer_count:
            invocation_id = hashlib.sha256(f"{minute} {index}".encode()).hexdigest()[:32]
            fields = f"{_SYSTEMD_FIELDS}UNIT=unit{index}.service\nINVOCATION_ID={invocation_id}\n"
            for time, (message_id, verb) in zip(
                (start, end, end + 100), _UNIT_MESSAGES, strict=True
            ):
                yield time, f"{fields}MESSAGE_ID={message_id}\nMESSAGE={verb} unit{index}.service\n"
