"""Hypothesis strategies for the runs of one job, and a store that contains them."""

from datetime import date

from hypothesis import strategies as st

from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.snapshots.job_cache import read_job_index
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot

RUN_DATE = date(2027, 1, 5)
TIMES = st.integers(0, 400).map(lambda n: 1_800_000_000 + n / 2)


@st.composite
def draw_runs(draw):
    runs = []
    for run_id, start in enumerate(draw(st.lists(TIMES, unique=True, max_size=25)), 1):
        state = draw(st.sampled_from(["success"] * 4 + ["failed", "lost", "skipped", "running"]))
        duration = draw(st.sampled_from([0, 0.5, 3, 10, 70]))
        day, firing = draw(
            st.sampled_from([(None, None), (None, None), (RUN_DATE, None), (RUN_DATE, 5.0)])
        )
        finish = None if state == "running" else start + duration
        runs.append(Run("job", state, start, finish, run_id, run_date=day, scheduled_for=firing))
    return runs


def build_store_snapshot(reader, runs, now):
    reader.executemany(
        "INSERT INTO runs "
        "(id, job, state, started_at, finished_at, run_date, scheduled_for, source) "
        "VALUES (?, 'job', ?, ?, ?, ?, ?, 'exec')",
        [
            (
                run.id,
                run.state,
                run.started,
                run.finished,
                run.run_date and str(run.run_date),
                run.scheduled_for,
            )
            for run in runs
        ],
    )
    return StoreSnapshot(reader, read_job_index(reader, {}), now)
