"""The demo's jobs. Nightly jobs are scheduled relative to `now`, so that some are always active."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pyscheduler.schedule.timeutils.durations import HOUR, MINUTE

FAILING_JOB = "export-ledger"
SLOW_JOB = "dump"
SLOWING_JOB = "train"

# Jobs with a real, harmless command, and its duration. Runs of the other jobs are simulated.
_COMMAND_DURATION_SECONDS = {
    FAILING_JOB: 6,
    "reconcile": 4,
    "invoices": 4,
    "page-finance": 1,
    "restore-test": 60,
}


class DemoJob(NamedTuple):
    median_duration: float  # seconds
    description: str
    tags: str
    settings: dict[str, Any]


def build_demo_jobs(now: datetime) -> dict[str, DemoJob]:
    def compute_time(minutes: int) -> datetime:
        return (now.astimezone(UTC) + timedelta(minutes=minutes)).astimezone(now.tzinfo)

    def build_daily_schedule(minutes_from_now: int) -> dict[str, Any]:
        return {"schedule": f"{compute_time(minutes_from_now):%-M %-H} * * *"}

    def build_deadline(minutes_from_now: int) -> dict[str, Any]:
        return {"deadline": f"{compute_time(minutes_from_now):%H:%M}"}

    def build_schedule(schedule: object, **extra_settings: object) -> dict[str, Any]:
        return {"schedule": schedule, **extra_settings}

    def build_dependencies(*upstreams: object) -> dict[str, Any]:
        return {"depends_on": list(upstreams)}

    every_minute = {"cron": "* * * * *", "start": f"{now - timedelta(2):%Y-%m-%d}"}
    regions = [
        {"cron": "0 7 * * *", "params": {"region": "eu"}},
        {"cron": "0 15 * * *", "params": {"region": "us"}},
    ]
    month_end = {"cron": "0 18 L * *"}
    on_failure = {"job": FAILING_JOB, "on": "failure"}
    return {
        "dump": DemoJob(
            34 * MINUTE, "Dump the shop database", "db nightly", build_daily_schedule(-61)
        ),
        "index": DemoJob(
            55 * MINUTE, "Rebuild the search index", "search nightly", build_dependencies("dump")
        ),
        "report": DemoJob(
            70 * MINUTE,
            "Build the sales report",
            "bi nightly",
            build_dependencies("index", "prices") | build_deadline(144),
        ),
        "mail-report": DemoJob(
            4 * MINUTE, "Mail the sales report", "bi nightly", build_dependencies("report")
        ),
        "archive": DemoJob(
            22 * MINUTE, "Copy the dump off site", "db nightly", build_dependencies("dump")
        ),
        "prices": DemoJob(
            24 * MINUTE, "Fetch suppliers' prices", "catalogue", build_daily_schedule(-61)
        ),
        FAILING_JOB: DemoJob(
            18 * MINUTE, "Export the day's ledger", "finance", build_daily_schedule(-46)
        ),
        "reconcile": DemoJob(
            35 * MINUTE, "Match the ledger to the bank", "finance", build_dependencies(FAILING_JOB)
        ),
        "invoices": DemoJob(
            25 * MINUTE, "Issue invoices", "finance", build_dependencies("reconcile")
        ),
        "page-finance": DemoJob(
            5, "Tell finance of a failure", "finance", build_dependencies(on_failure)
        ),
        "sync-fx": DemoJob(
            6 * MINUTE, "Fetch exchange rates", "finance", build_schedule("0 * * * *")
        ),
        "heartbeat": DemoJob(14, "Probe the checkout", "ops", build_schedule(every_minute)),
        "clicks": DemoJob(
            40 * MINUTE, "Collect the day's clicks", "ml", build_daily_schedule(-126)
        ),
        "features": DemoJob(45 * MINUTE, "Compute features", "ml", build_dependencies("clicks")),
        SLOWING_JOB: DemoJob(
            125 * MINUTE, "Train the recommender", "ml", build_dependencies("features")
        ),
        "evaluate": DemoJob(20 * MINUTE, "Score the new model", "ml", build_dependencies("train")),
        "publish": DemoJob(
            8 * MINUTE,
            "Roll the model out",
            "ml",
            build_dependencies("evaluate") | build_deadline(179),
        ),
        "newsletter": DemoJob(
            30 * MINUTE, "Send the newsletter", "marketing", build_schedule({"clocks": regions})
        ),
        "vacuum": DemoJob(2.5 * HOUR, "Vacuum the database", "db", build_schedule("0 4 * * sun")),
        "payouts": DemoJob(
            20 * MINUTE, "Pay the sellers", "finance", build_schedule("0 10 * * mon-fri")
        ),
        "close-books": DemoJob(3 * HOUR, "Close the month", "finance", build_schedule(month_end)),
        "restore-test": DemoJob(
            HOUR, "Restore a dump, to prove it", "db", build_schedule("manual")
        ),
    }


def build_demo_config(
    demo_jobs: dict[str, DemoJob], source_names: Iterable[str], zone: str
) -> dict[str, Any]:
    jobs = {
        name: {
            "description": demo_job.description,
            "owner": f"{demo_job.tags.split()[0]}-team",
            "tags": demo_job.tags.split(),
            **demo_job.settings,
            **_build_command_settings(name),
        }
        for name, demo_job in demo_jobs.items()
    }
    sources = {name: {"type": "demo", "history": "8d"} for name in source_names}
    return {"timezone": zone, "sources": sources, "jobs": jobs}


def _build_command_settings(job_name: str) -> dict[str, object]:
    if (seconds := _COMMAND_DURATION_SECONDS.get(job_name)) is None:
        return {"external": True}
    shell_loop = (
        f'while [ $((n += 1)) -le {seconds} ]; do echo "batch $n of {seconds}"; sleep 1; done'
    )
    return {"command": f"n=0; {shell_loop}"}
