"""`per: run` and `trigger: any` in the runner and in operator actions."""

from pyscheduler.reports.validation import validate_config
from pyscheduler.runner.job_definitions import compute_definition_hash
from tests.support.simulation import build_config

HOURLY_CHAIN = """
    extract: {schedule: "0 * * * *"}
    load: {depends_on: {job: extract, per: run}}
    publish: {depends_on: {job: load, per: run}}
"""
MANUAL_CHAIN = HOURLY_CHAIN.replace('"0 * * * *"', "manual")


def test_follower_starts_after_each_run_with_its_firing(create_simulation):
    simulation = create_simulation(HOURLY_CHAIN, extract=10).run_until("02:30")
    assert simulation.format_runs("publish") == [
        "publish 01:11 for 01:00",
        "publish 02:11 for 02:00",
    ]
    assert simulation.launch_specs[-1]["env"]["PYSCHED_SCHEDULED_FOR"] == "2027-03-02T02:00:00Z"


def test_failure_blocks_only_its_own_firing_until_rerun(create_simulation):
    simulation = create_simulation(HOURLY_CHAIN)
    simulation.failing_jobs = {"extract"}
    simulation.run_until("01:30").failing_jobs = set()
    simulation.run_until("02:30")
    assert simulation.format_runs("load") == ["load 02:01 for 02:00"]
    simulation.perform_action("run", "extract", firing=simulation.read_runs()[0].scheduled_for)
    assert simulation.run_until("02:50").format_runs("publish")[1:] == ["publish 02:32 for 01:00"]


def test_slow_follower_drops_no_run(create_simulation):
    simulation = create_simulation(HOURLY_CHAIN, load=150).run_until("06:30")
    assert simulation.format_runs("load") == [
        "load 01:01 for 01:00",
        "load 03:31 for 02:00",
        "load 06:01 for 03:00, running",
    ]


def test_each_manual_run_has_a_follower_run(create_simulation):
    simulation = create_simulation(MANUAL_CHAIN)
    for start in ("01:00", "02:00"):
        result = simulation.run_until(start).perform_action("run", "extract")
        assert len(result.followers) == 2
    assert simulation.run_until("03:00").format_runs("publish") == [
        "publish 01:02 for 01:00",
        "publish 02:02 for 02:00",
    ]


def test_manual_rerun_after_failure_releases_blocked_entry(create_simulation):
    simulation = create_simulation(MANUAL_CHAIN)
    simulation.failing_jobs = {"extract"}
    simulation.run_until("01:00").perform_action("run", "extract")
    simulation.run_until("02:00").failing_jobs = set()
    simulation.perform_action("run", "extract")
    assert simulation.run_until("03:00").format_runs("publish") == ["publish 02:02 for 01:00"]


def test_run_action_reruns_latest_firing_of_follower(create_simulation):
    simulation = create_simulation(HOURLY_CHAIN).run_until("02:30")
    simulation.perform_action("run", "load", downstream=True)
    assert simulation.run_until("02:50").format_runs()[-2:] == [
        "load 02:30 for 02:00",
        "publish 02:31 for 02:00",
    ]


def test_each_unscheduled_external_run_has_a_follower_run(create_simulation):
    simulation = create_simulation("""
        upload: {external: true}
        load: {depends_on: {job: upload, per: run}}
    """)
    for start, finish in (("01:00", "01:05"), ("01:20", "01:25")):
        simulation.run_until(finish).record_external_run("upload", start, finish)
    assert simulation.run_until("02:00").format_runs("load") == [
        "load 01:05 for 01:00",
        "load 01:25 for 01:20",
    ]


def test_trigger_any_runs_once_after_first_success(create_simulation):
    jobs = """
        a: {schedule: "0 1 * * *"}
        b: {schedule: "0 1 * * *"}
        c: {schedule: "0 1 * * *"}
        report: {depends_on: [a, b, c], trigger: any}
    """
    simulation = create_simulation(jobs, a=5, b=30, c=20)
    simulation.failing_jobs = {"a"}
    assert simulation.run_until("03:00").format_runs("report") == ["report 01:20"]
    assert simulation.read_runs("report")[0].via_run == simulation.read_runs("c")[0].id


def test_definition_hash_covers_per_and_trigger():
    jobs = build_config("""
        a: {}
        b: {}
        plain: {depends_on: [a, b]}
        explicit: {depends_on: [{job: a, per: date}, b], trigger: all}
        per_run: {depends_on: [{job: a, per: run}, b]}
        any: {depends_on: [a, b], trigger: any}
    """).jobs
    plain, explicit, *others = map(compute_definition_hash, list(jobs.values())[2:])
    assert plain == explicit
    assert len({plain, *others}) == 3


def test_validate_describes_per_and_trigger():
    config = build_config(HOURLY_CHAIN + "    mail: {depends_on: [load, publish], trigger: any}")
    descriptions = [job.schedule for job in validate_config(config, 0).jobs]
    assert descriptions[2:] == ["after each run of load", "after the first of load and publish"]
