"""The `system` and `ssh` sources, on real journal files, a real systemd and a real sshd."""

import json
import os
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.results import HEADER, Reference, Row, format_row
from pyscheduler.sources.synchronizer import Synchronizer
from tests.support.hosts.journal_files import ENTRIES_PER_RUN, write_history
from tests.support.hosts.machine import PYSCHED, Machine
from tests.support.hosts.ssh_server import SshServer
from tests.support.hosts.workload import write_timer
from tests.support.pty_driver import PtyApp
from tests.support.recording import read_rows, wait_until
from tests.support.source_contract import SOURCE_NAME, SourceProject

ENTRY_COUNT = 500_000
HOST_COUNT = 50
_JOBS_PER_KIND = 10
_SSH_INTERVAL_SECONDS = 5


def run_benchmarks() -> Iterator[Row]:
    if os.geteuid():
        print("benchmarks.hosts needs root, and is skipped", file=sys.stderr)
        return
    for measure in (_measure_journal, _measure_machine):
        with tempfile.TemporaryDirectory() as directory:
            yield from measure(Path(directory))


def _measure_journal(directory: Path) -> Iterator[Row]:
    small, large = (
        _create_project(directory / str(count), count) for count in (ENTRY_COUNT // 10, ENTRY_COUNT)
    )
    root = large.config.sources[SOURCE_NAME].options["root"]
    export_seconds, _ = _run_command(["journalctl", f"--root={root}", "--output=json"])
    (_, small_megabytes), (seconds, megabytes) = (
        _run_command([PYSCHED, "sync", "-c", project.config_path]) for project in (small, large)
    )
    [(run_count,)] = read_rows(large.store, "count(*)")
    if run_count < ENTRY_COUNT / ENTRIES_PER_RUN:
        raise RuntimeError(f"the sync stored only {run_count:,} runs")
    label, small_name = f"first journal sync, {ENTRY_COUNT:,} entries", "a tenth of the entries"
    yield Row(label, seconds, "s", "at most 2x", Reference("`journalctl -o json`", export_seconds))
    yield Row("its peak memory", megabytes, "MB", "flat", Reference(small_name, small_megabytes))
    rounds = [[_measure_sync_ms(project) for project in (small, large)] for _ in range(15)]
    small_ms, large_ms = map(statistics.median, zip(*rounds, strict=True))
    yield Row("a sync with nothing new", large_ms, "ms", "flat", Reference(small_name, small_ms))


def _create_project(directory: Path, entry_count: int) -> SourceProject:
    minute_count = entry_count // (2 * _JOBS_PER_KIND * ENTRIES_PER_RUN) + 1
    start = (int(time.time()) // 60 - minute_count - 1) * 60
    write_history(directory / "root", start, minute_count, _JOBS_PER_KIND, _JOBS_PER_KIND)
    return SourceProject(directory, {"type": "system", "root": str(directory / "root")})


def _run_command(command: Sequence[str | Path]) -> tuple[float, float]:
    """Return the seconds that `command` takes, and the peak memory of its own process in MB."""
    start_time, peak_kilobytes = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        # `wait4` would report the largest child's, and journalctl maps the whole journal.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kilobytes = int((status.partition("VmHWM:")[2].split() or [peak_kilobytes])[0])
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} exited with status {process.returncode}")
    return time.perf_counter() - start_time, peak_kilobytes / 1024


def _measure_sync_ms(project: SourceProject) -> float:
    start_time = time.perf_counter()
    project.sync_once()
    return (time.perf_counter() - start_time) * 1000


def _measure_machine(directory: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        stack.callback((machine := Machine()).remove)
        machine.start()
        (server := SshServer(machine)).start()
        stack.callback(server.stop)
        write_timer(
            machine, "endless", "[Service]\nExecStart=sleep 600\n", "[Timer]\nOnCalendar=yearly\n"
        )
        machine.run_script("systemctl start endless.timer")
        for measure in (_count_ssh_commands, _measure_latency, _measure_many_hosts):
            (directory / measure.__name__).mkdir()
            yield from measure(server, directory / measure.__name__)


def _count_ssh_commands(server: SshServer, directory: Path) -> Iterator[Row]:
    (project := SourceProject(directory, server.build_settings())).sync_once()
    session_count = server.count_log_lines("Starting session")
    with closing(Synchronizer(project.config, SOURCE_NAME, project.store)) as synchronizer:
        synchronizer.sync_once()
    command_count = server.count_log_lines("Starting session") - session_count
    yield Row("SSH commands in a sync with nothing new", command_count, "", "1")


def _measure_latency(server: SshServer, directory: Path) -> Iterator[Row]:
    machine = server.machine
    machine.write_file("/srv/scheduler.yaml", "sources: {here: {type: system, include: endless}}\n")
    settings = server.build_settings(include="endless", interval=f"{_SSH_INTERVAL_SECONDS}s")
    cases = (
        (
            "the local journal",
            2,
            machine.build_command(
                "TERM=xterm-256color", PYSCHED, "tui", "-c", "/srv/scheduler.yaml"
            ),
        ),
        (
            f"SSH, `interval: {_SSH_INTERVAL_SECONDS}s`",
            _SSH_INTERVAL_SECONDS + 2,
            [PYSCHED, "tui", "-c", str(SourceProject(directory, settings).config_path)],
        ),
    )
    for name, target_seconds, command in cases:
        latencies = []
        with PtyApp(command) as app:
            app.wait_for("endless")
            for _ in range(4):
                start_time = time.perf_counter()
                machine.run_script("systemctl start endless")
                app.wait_for("1 running")
                latencies.append(time.perf_counter() - start_time)
                machine.run_script("systemctl stop endless")
                _wait_until_absent(app, "1 running")
            app.send("q")
            app.read_until_quiet()
        label = f"a run reaches the screen from {name}, worst of {len(latencies)}"
        yield Row(label, max(latencies), "s", f"{target_seconds} s")


def _wait_until_absent(app: PtyApp, text: str) -> None:
    wait_until(lambda: app.read_until_quiet(timeout=1) is not None and text not in app.text, 30)


def _measure_many_hosts(server: SshServer, directory: Path) -> Iterator[Row]:
    hosts = [f"root@host{index}" for index in range(1, HOST_COUNT)]
    loop_seconds = _measure_ssh_loop(server, hosts, "journalctl", parallel_count=1)
    login_seconds = _measure_ssh_loop(server, hosts, "true", parallel_count=len(hosts))
    jobs_per_host = SourceProject(directory.parent, server.build_settings()).sync_once().job_count
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        silent_options = [
            "-F",
            str(server.client_config),
            "-p",
            str(silent_server.getsockname()[1]),
        ]
        sources = {"host0": server.build_settings("root@host0", ssh_options=silent_options)}
        sources |= {host.partition("@")[2]: server.build_settings(host) for host in hosts}
        (directory / "scheduler.yaml").write_text(f"sources: {json.dumps(sources)}\n")
        with PtyApp([PYSCHED, "tui"], cwd=directory) as app:
            app.wait_for(f"/{jobs_per_host * len(hosts):,}", timeout=60)  # the row count
            while _count_synced_sources(directory / ".pysched/runs.db") < len(hosts):
                app.read_until_quiet(0.05, timeout=0.1)
            seconds = time.perf_counter() - app.started
            app.send("q")
            app.read_until_quiet()
    label = f"{len(hosts)} of {HOST_COUNT} SSH hosts on screen, while one hangs"
    yield Row(
        label, seconds, "s", "1/2", Reference("a serial `ssh HOST journalctl` loop", loop_seconds)
    )
    yield Row(
        "the same", seconds, "s", reference=Reference("parallel `ssh HOST true`", login_seconds)
    )


def _measure_ssh_loop(
    server: SshServer, hosts: Sequence[str], command: str, parallel_count: int
) -> float:
    def run_ssh(host: str) -> None:
        arguments = ["ssh", "-n", "-F", server.client_config, host, command]
        subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True)

    start_time = time.perf_counter()
    with ThreadPoolExecutor(parallel_count) as executor:
        list(executor.map(run_ssh, hosts))
    return time.perf_counter() - start_time


def _count_synced_sources(store: Path) -> int:
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as connection:
        return connection.execute("SELECT count(synced_at) FROM sources").fetchone()[0]


if __name__ == "__main__":
    print(HEADER, *map(format_row, run_benchmarks()), sep="\n")
