"""A directory that stands for a host's root, for the `system` source's `root` key."""

import os
from datetime import UTC, datetime
from pathlib import Path

from tests.support.recording import read_rows
from tests.support.source_contract import SourceProject

CAPTURE_DIRECTORY = Path(__file__).parents[2] / "cases/logs"
# The lines that were installed when the captures were taken, by their jobs' names.
CAPTURED_LINES = {
    "long": f"root : {'x' * 988}",
    "escapes": "root : café\ttab back\\slash two\\\\slashes",
    "input": "root cat >/dev/null%line one%line two",
    "percent": "root date +\\%F >/dev/null   # (comment)",
    "detached": "root sleep 20 >/dev/null 2>&1 &",
    "background": "root sleep 15 &",
    "output": "root sleep 2 && echo output line",
    "failing": "root sleep 3; exit 3",
    "signal": "root sleep 12; kill -KILL $$",
    "plain": "root sleep 7",
    "daemon": "daemon sleep 5",
    "batch": "batch sleep 4",
}


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


class RootDirectory:
    def __init__(self, directory):
        self.path = directory / "root"
        self.path.mkdir()
        # The captures have fixed dates.
        settings = {"type": "system", "root": str(self.path), "history": "36500d"}
        self.project = SourceProject(directory, settings)
        self.settings = settings

    def write_file(self, path, content, *, modified=None, mode=0o644):
        (file := self.path / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        file.chmod(mode)
        if modified:
            os.utime(file, (parse_utc(modified),) * 2)
        return file

    def append_log(self, *lines, path="/var/log/syslog"):
        (file := self.path / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as log:
            log.writelines(f"{line}\n" for line in lines)

    def add_symlink(self, path, target):
        (link := self.path / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)

    def add_timer(self, name, timer="OnCalendar=daily", service="", *, is_enabled=True):
        self.write_file(f"/etc/systemd/system/{name}.timer", f"[Timer]\n{timer}\n")
        self.write_file(f"/etc/systemd/system/{name}.service", f"[Service]\n{service}\n")
        if is_enabled:
            link = f"/etc/systemd/system/timers.target.wants/{name}.timer"
            self.add_symlink(link, f"/etc/systemd/system/{name}.timer")

    def sync_jobs(self):
        """Sync, and return the jobs that the source lists."""
        assert self.project.sync_once().status.error is None
        return {name: job for name, job in self.project.config.jobs.items() if job.enabled}

    def sync_runs(self):
        """Sync, and return `(job, state, start, duration, exit_code)` of each run, oldest first.

        The duration is None if the end is not known.
        """
        self.sync_jobs()
        rows = sorted(
            read_rows(self.project.store, "started_at, job, finished_at, state, exit_code")
        )
        return [
            (job, state, start, None if end in (None, start) else round(end - start), exit_code)
            for start, job, end, state, exit_code in rows
        ]
