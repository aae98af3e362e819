"""The output of `pysched logs --diff`."""

from collections import deque

from pyscheduler.cli.output import print_json, print_line
from pyscheduler.errors import PyschedError
from pyscheduler.formatting.log_lines import clean_log_line
from pyscheduler.formatting.times import format_full_datetime
from pyscheduler.reports.log_diff import NO_DIFFERENCE_MESSAGE, LogDiff, find_baseline_run
from pyscheduler.reports.run_logs import iter_log_chunks
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.workspace.workspace import Workspace

_PREFIXES_AND_STYLES = {"same": (" ", ""), "new": ("+", "yellow"), "missing": ("-", "dim")}


def print_log_diff(workspace: Workspace, run: Run, *, as_json: bool) -> None:
    """Print the differences between the log of `run` and that of the last success before it."""
    zone = workspace.config.zone

    def format_start(run: Run) -> str:
        return f"{format_full_datetime(run.started, zone, seconds=True)} ({zone})"

    with workspace.open_forecaster() as forecaster:
        baseline = find_baseline_run(forecaster, run)
    if baseline is None:
        raise PyschedError(f"job {run.job!r} has no success with a log before {format_start(run)}")
    diff = LogDiff(_read_lines(workspace, run), _read_lines(workspace, baseline))
    deque(diff.iter_steps(), maxlen=0)
    if as_json:
        print_json(_build_report(diff, run, baseline))
        return
    print_line(f"--- {run.job}, started {format_start(baseline)}: {baseline.state}", "bold")
    print_line(f"+++ {run.job}, started {format_start(run)}: {run.state}", "bold")
    for hunk in diff.iter_hunks():
        line_index = next((line.line_index for line in hunk if line.kind != "missing"), 0)
        print_line(f"@@ line {line_index + 1} @@", "cyan")
        for line in hunk:
            prefix, style = _PREFIXES_AND_STYLES[line.kind]
            print_line(prefix + diff.get_text(line), style)
    if not diff.hunk_starts:
        print_line(NO_DIFFERENCE_MESSAGE)


def _read_lines(workspace: Workspace, run: Run) -> list[str]:
    text = b"".join(iter_log_chunks(workspace, run)).decode(errors="replace")
    return list(map(clean_log_line, text.removesuffix("\n").split("\n"))) if text else []


def _build_report(diff: LogDiff, run: Run, baseline: Run) -> dict[str, object]:
    first_index = diff.first_new_index
    return {
        "job": run.job,
        "state": run.state,
        "started_at": to_utc_datetime(run.started),
        "baseline_started_at": to_utc_datetime(baseline.started),
        "first_new_line": None if first_index is None else diff.lines[first_index].line_index + 1,
        "hunks": [
            [
                {"kind": line.kind, "line": line.line_index + 1, "text": diff.get_text(line)}
                for line in hunk
            ]
            for hunk in diff.iter_hunks()
        ],
    }
