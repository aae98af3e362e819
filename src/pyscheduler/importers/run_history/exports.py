"""The columns and states of run histories, as GitHub Actions, Airflow and Slurm export them."""

import re
from functools import lru_cache

from pyscheduler.importers.run_history.csv_reader import CsvTable, normalize_name

COLUMN_ALIASES = {
    "job": ("job_name", "workflow_name", "name", "task", "task_id", "dag_id"),
    "started_at": ("started", "start", "start_time", "start_date", "run_started_at"),
    "finished_at": (
        *("finished", "finish", "finish_time", "ended_at", "end", "end_time", "end_date"),
        *("completed_at", "updated_at"),
    ),
    "state": ("status", "result", "outcome", "conclusion"),
    "exit_code": ("exit_status", "return_code"),
    "run_date": (),
    # These only refine the columns above.
    "conclusion": ("result", "outcome"),
    "dag_id": (),
    "job_id": ("job_id_raw",),
}
STATE_ALIASES = {
    "success": "succeeded successful ok pass passed done complete completed finished",
    "failed": "fail failure error errored startupfailure actionrequired upforretry outofmemory"
    " outofme oom bootfail",
    "timeout": "timedout deadline",
    "killed": "cancelled canceled aborted terminated stopped interrupted shutdown preempted"
    " requeued revoked",
    "lost": "nodefail stale",
    "skipped": "skip upstreamfailed neutral removed",
    "running": "inprogress started active suspended completing deferred upforreschedule restarting",
}
_STATES_BY_ALIAS = {
    word: state for state, words in STATE_ALIASES.items() for word in (state, *words.split())
}
_WAITING_STATES = frozenset({"queued", "scheduled", "pending", "waiting", "requested"})
# These say that a run has ended, and leave its result to another column if there is one.
_ENDED_STATES = frozenset({"completed", "complete", "finished", "done"})
# Slurm's and GitHub's spellings of a time that has not come.
_UNSET_TIMES = frozenset({"Unknown", "None", "0001-01-01T00:00:00Z"})
_SLURM_STEP = re.compile(r"[0-9_+]+\.(?:batch|extern|interactive|[0-9]+)")


@lru_cache(maxsize=256)
def find_state(text: str) -> str | None:
    return _STATES_BY_ALIAS.get(normalize_name(re.sub(r" by [0-9]+$", "", text)))


class ExportNormalizer:
    """Converts the rows of `table` to the six cells from `job` to `run_date`."""

    def __init__(self, table: CsvTable) -> None:
        self.unstarted_count = 0
        self._is_airflow = bool(table.get_header("dag_id"))
        self._has_tasks = table.get_header("job") == "taskid" and self._is_airflow
        self._has_steps = table.get_header("job") == "jobname" and bool(table.get_header("job_id"))
        self._has_conclusion = table.get_header("conclusion") == "conclusion"
        self._has_update_times = table.get_header("finished_at") == "updatedat"

    def normalize_row(self, cells: list[str]) -> list[str] | None:
        """Return None for a row that is not a run: a step of a Slurm job, or a run yet to start."""
        job, start, finish, state, exit_code, run_date, conclusion, dag_id, job_id = cells
        if self._has_steps and _SLURM_STEP.fullmatch(job_id):
            return None
        word = _normalize_state(state)
        has_no_start = start in _UNSET_TIMES or (not start and self._is_airflow)
        if word in _WAITING_STATES or has_no_start:
            self.unstarted_count += 1
            return None
        if word in _ENDED_STATES and (self._has_conclusion or find_state(conclusion)):
            state = conclusion or "completed, with no conclusion"
        is_provisional_finish = self._has_update_times or word == "upforreschedule"
        if finish in _UNSET_TIMES or (is_provisional_finish and find_state(state) == "running"):
            finish = exit_code = ""
        if ":" in exit_code:  # Slurm's STATUS:SIGNAL
            status, _, signal = exit_code.partition(":")
            is_signal = status == "0" and signal.isascii() and signal.isdigit() and len(signal) < 3
            exit_code = str(128 + int(signal)) if is_signal and int(signal) else status
            if exit_code == "0" and signal != "0":  # 0:125 is out of memory, and no status
                exit_code = ""
        return [
            f"{dag_id}/{job}" if self._has_tasks else job,
            start,
            finish,
            state,
            exit_code,
            run_date,
        ]


_normalize_state = lru_cache(maxsize=256)(normalize_name)
