import shutil
import time
from datetime import UTC, datetime

import pytest

from pyscheduler.sources.job_access import JobAccess
from tests.support.commands import run_cli
from tests.support.hosts.root_directory import RootDirectory
from tests.support.source_contract import SourceContract, SourceHarness


def format_run(command, start, status=0, duration=1.5, user="root"):
    """Return the lines that `cron -L 15` logs for a run. `start` is Unix seconds."""
    pid = int(start) % 30_000 + 100
    texts = [(start, f"({user}) CMD ([{pid + 1}] {command})")]
    if status:
        error = f"(CRON) error (grandchild #{pid + 1} failed with exit status {status})"
        texts.append((start + duration, error))
    texts.append((start + duration, f"({user}) END ([{pid + 1}] {command})"))
    return [
        f"{datetime.fromtimestamp(at, UTC).isoformat()} h CRON[{pid}]: {text}" for at, text in texts
    ]


class _CronHarness(SourceHarness):
    has_logs = True

    def __init__(self, directory):
        self._root, self._start = RootDirectory(directory), time.time() - 1000
        self.settings = self._root.settings | {"history": "30d"}

    def add_job(self, name):
        self._root.write_file(f"/etc/cron.d/{name}", f"0 2 * * * root /opt/{name}er >> /out\n")
        return f"{name}er"

    def remove_job(self, name):
        (self._root.path / "etc/cron.d" / name.removesuffix("er")).unlink()

    def add_run(self, name, *, succeeds=True, output=""):
        self._start += 10
        self._root.append_log(*format_run(f"/opt/{name} >> /out", self._start, int(not succeeds)))
        self._root.append_log(output, path="/out")

    def set_reachable(self, is_reachable):
        paths = self._root.path, self._root.path.with_name("moved")
        shutil.move(*(reversed(paths) if is_reachable else paths))


class TestSystemContract(SourceContract):
    @pytest.fixture
    def harness(self, tmp_path):
        return _CronHarness(tmp_path)


START = 1_772_323_201  # 2026-03-01 00:00:01 UTC


def summarize_runs(root):
    return [(job, state) for job, state, *_ in root.sync_runs()]


def test_host_with_no_log_is_not_down_and_not_monitored(root):
    root.write_file("/etc/crontab", "* * * * * root /opt/backup\n")
    root.add_timer("prune")
    for job in root.sync_jobs().values():
        assert not job.monitor
        assert "Not monitored: the host has no journal" in job.origin.notes[0]
    assert root.project.get_problems(time.time() + 60) == []
    assert "2 jobs, 2 not monitored, 0 running" in run_cli("status").stdout


def test_details_explain_how_to_get_exit_statuses_and_show_the_command(root):
    root.write_file("/etc/crontab", "* * * * * root /opt/backup --password hunter2\n")
    root.append_log("2026-03-01T00:00:01Z h CRON[5]: (root) CMD (/opt/backup --password hunter2)")
    assert "-L 15" in root.sync_jobs()["backup"].origin.notes[0]
    details = JobAccess(root.project.config, root.project.store, "backup").read_details()
    assert details == [("command", "/opt/backup --password hunter2")]
    assert all(
        b"hunter2" not in path.read_bytes()
        for path in root.project.store.parent.glob("*.db*")
        if path.is_file()
    )


def test_lines_with_one_command_get_the_runs_of_their_own_schedules(root):
    root.write_file("/etc/crontab", "0 0 * * * root /opt/sync\n30 * * * * root /opt/sync\n")
    root.append_log(*format_run("/opt/sync", START), *format_run("/opt/sync", START + 1800, 2))
    (first_job, _), (second_job, state) = summarize_runs(root)
    jobs = root.sync_jobs()
    assert (jobs[first_job].location, jobs[second_job].location) == (
        "/etc/crontab:1",
        "/etc/crontab:2",
    )
    assert state == "failed"


def test_edited_line_keeps_its_name_and_its_unread_runs(root):
    root.write_file("/etc/crontab", "0 0 * * * root /opt/backup -v\n")
    root.sync_jobs()
    root.append_log(*format_run("/opt/backup -v", START))
    root.write_file("/etc/crontab", "0 1 * * * root /srv/backup\n0 0 * * * root /opt/backup -q\n")
    assert summarize_runs(root) == [("backup", "success")]
    assert root.sync_jobs()["backup"].location == "/etc/crontab:2"


def test_wrapped_line_has_its_earlier_runs_and_no_duplicate(root):
    command = f"/usr/bin/pysched exec --store {root.project.store} dump -- /bin/sh -c 'cd /; dump'"
    root.write_file("/etc/crontab", f"0 0 * * * root {command}\n")
    root.append_log(*format_run("cd /; dump", START), *format_run(command, START + 86400))
    csv = (
        "job,started_at,finished_at,state\ndump,2026-03-02T00:00:02Z,2026-03-02T00:00:03Z,failed\n"
    )
    run_cli("import", "runs", "-", input=csv)
    assert summarize_runs(root) == [("dump", "success"), ("dump", "failed")]


@pytest.mark.parametrize(
    ("command", "status", "duration", "state"),
    [
        ("test -x /opt/a && /opt/a", 1, 0.01, "unknown"),
        ("test -x /opt/a && /opt/a", 1, 30, "failed"),
        ("test -x /opt/a && /opt/a", 2, 0.01, "failed"),
        ("cd /opt && ./a", 1, 0.01, "failed"),
        ("flock -n /tmp/a /opt/a", 1, 0.01, "failed"),
    ],
)
def test_status_1_of_a_guarded_line_is_not_a_certain_failure(
    root, command, status, duration, state
):
    root.write_file("/etc/crontab", f"* * * * * root {command}\n")
    root.append_log(*format_run(command, START, status, duration))
    assert summarize_runs(root) == [("a", state)]


def test_lock_that_the_previous_run_holds_is_a_skip(root):
    root.write_file("/etc/crontab", f"* * * * * root {(command := 'flock -n /tmp/a /opt/a')}\n")
    root.append_log(
        *sorted(
            format_run(command, START, 0, 90) + format_run(command, START + 60, 1, 0.01),
            key=lambda line: line[:19],
        )
    )
    assert summarize_runs(root) == [("a", "success"), ("a", "skipped")]


@pytest.mark.parametrize("target", ["other user", "outside"])
def test_log_view_refuses_a_file_that_the_line_cannot_have_written(root, target):
    user = "root" if target == "outside" else "web"
    root.write_file("/etc/passwd", "web:x:54321:54321::/home/web:/bin/sh\n")
    root.write_file("/etc/crontab", f"* * * * * {user} /opt/a >> /data/file\n")
    if target == "outside":
        (root.path.parent / "file").write_text("private")
        root.add_symlink("/data", "..")
    else:
        root.write_file("/data/file", "private")
    root.append_log(*format_run("/opt/a >> /data/file", START, user=user))
    root.sync_jobs()
    result = run_cli("logs", "a")
    assert (result.exit_code, "private" in result.output) == (2, False)
    assert "the line redirects to /data/file" in result.output


@pytest.mark.parametrize(("form", "jitter"), [("{}", 0), ("pysched exec a -- sh -c '{}'", 600)])
def test_random_sleep_counts_as_jitter_only_if_runs_start_after_it(root, form, jitter):
    command = form.format("sleep $(shuf -i 0-600 -n 1); /opt/a")
    root.write_file("/etc/crontab", f"0 0 * * * root {command}\n")
    [job] = root.sync_jobs().values()
    assert job.jitter == jitter
    assert any("random sleep" in note for note in job.origin.notes) == (not jitter)
