"""`pysched exec`: run a command transparently, and record the run."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pyscheduler.runner.run_results import (
    add_resource_usage,
    build_finish_record,
    build_start_record,
)
from pyscheduler.runner.wrapper.launcher import Launcher, write_stderr
from pyscheduler.runner.wrapper.options import ExecOptions
from pyscheduler.runner.wrapper.output_relay import drain_in_background, open_relays
from pyscheduler.runner.wrapper.preamble import DECLINED_SIGNAL, STARTED_SIGNAL, InstrumentedCommand
from pyscheduler.runner.wrapper.settings import ExecSettings
from pyscheduler.runner.wrapper.signals import (
    block_signals,
    exit_with_status,
    forward_signals_until_exit,
)
from pyscheduler.store.logs import build_log_name
from pyscheduler.system.descriptors import close_inherited_descriptors, reserve_closed_streams
from pyscheduler.system.process_title import set_process_title
from pyscheduler.system.processes import format_process_ids, get_hostname

TYPE_CHECKING = False
if TYPE_CHECKING:
    from resource import struct_rusage
    from typing import NoReturn

    from pyscheduler.store.tables.run_records import RunRecord

# Maximum delay of the result while a slow reader consumes the remaining output.
_OUTPUT_TIMEOUT_SECONDS = 0.5


def run_and_record(
    job: str, command: Sequence[str], settings: ExecSettings, options: ExecOptions
) -> NoReturn:
    """Run and record `command`, then exit with its status.

    `settings` is used only after the command has started.
    """
    # A script that looks for another instance of itself with `pgrep -f` must not find this process.
    set_process_title("pysched exec")
    instrumented = InstrumentedCommand(command, excludes_sleep=options.excludes_sleep)
    launcher = Launcher(instrumented.arguments)
    block_signals(DECLINED_SIGNAL, STARTED_SIGNAL)
    started_at, monotonic_start = time.time(), time.monotonic()
    try:
        relays = open_relays(reserve_closed_streams())
        redirections = {stream: relay.write_fd for relay in relays for stream in relay.streams}
        pid = launcher.spawn_command(redirections)
    except OSError as error:
        write_stderr(f"this run is not recorded: {error.strerror}")
        launcher.exec_command()
    for relay in relays:
        os.close(relay.write_fd)
    close_inherited_descriptors(keep_fds=[fd for relay in relays for fd in relay.owned_fds])
    usages: list[struct_rusage] = []
    wait_for_exit = partial(
        forward_signals_until_exit,
        pid,
        usages.append,
        has_cgroup_signals=options.has_cgroup_signals,
    )

    status, received_signals = None, set[int]()
    if instrumented.has_sleep:
        status = wait_for_exit(stop_signal=STARTED_SIGNAL)
        if status is None:
            received_signals.add(STARTED_SIGNAL)
        started_at, monotonic_start = time.time(), time.monotonic()

    from pyscheduler.runner.wrapper.recorder import RunRecorder  # Imports sqlite3, which is slow.

    start_record = _build_exec_start_record(job, started_at, pid)
    recorder = RunRecorder(settings, start_record)
    for relay in relays:
        relay.start_thread(recorder.log.write)
    while status is None:
        status = wait_for_exit()
    # Monotonic time handles a backward clock jump; wall-clock time handles a system suspend.
    finished_at = max(time.time(), started_at + time.monotonic() - monotonic_start)

    for relay in relays:
        relay.notify_command_exit()
    pending_relays = [
        relay for relay in relays if not relay.wait_until_drained(_OUTPUT_TIMEOUT_SECONDS)
    ]
    # The command's write to the pipe succeeded, so it cannot detect that its output was lost.
    relay_error = next((relay.error_message for relay in relays if relay.error_message), None)
    if relay_error:
        status = status or 1
    skip_reason = instrumented.find_skip_reason(status, received_signals | signal.sigpending())
    exit_codes = options.success_exit_codes
    if exit_codes is None and status and not skip_reason:
        exit_codes = settings.read_success_exit_codes(job)
    finish_record = build_finish_record(
        start_record, finished_at, status, relay_error, () if relay_error else exit_codes or ()
    )
    add_resource_usage(finish_record, usages[0])
    if skip_reason and not relay_error:
        finish_record["state"], finish_record["reason"] = "skipped", skip_reason
    recording_error = recorder.record_result(finish_record)
    if pending_relays:
        signal.pthread_sigmask(signal.SIG_SETMASK, launcher.signal_mask)  # Stay killable.
        for relay in pending_relays:
            relay.wait_until_drained()
    if message := "; ".join(filter(None, (relay_error, recording_error))):
        write_stderr(message)
    drain_in_background(relays, recorder.log.write)
    if not recording_error:
        for update_store in (settings.record_known_jobs, settings.prune_store_if_due):
            with suppress(Exception):  # Nothing may change the command's exit status or output.
                update_store()
    exit_with_status(status)


def _build_exec_start_record(job: str, started_at: float, pid: int) -> RunRecord:
    token = os.urandom(8).hex()
    return build_start_record(
        token=token,
        job=job,
        started_at=round(started_at, 3),
        source="exec",
        host=get_hostname(),
        processes=format_process_ids(os.getpid(), pid),
        log=build_log_name(job, started_at, token),
    )
