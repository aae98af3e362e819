"""A fault that shows both in a workflow run and in one of its tasks has one root cause."""

from collections.abc import Iterator

from pyscheduler.schedule.forecast.dependency_chain import find_upstreams
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.upstream_fold import get_upstream_entries
from pyscheduler.schedule.forecast.workflows import iter_sibling_entries
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import FAILURE_STATES

_UNSTARTED_STATES = ("late", "missed")


def iter_explaining_entries(forecaster: Forecaster, entry: Entry) -> Iterator[Entry]:
    """Yield the entries of the same workflow run whose fault, if any, explains that of `entry`.

    A task explains why its workflow run fails or overruns. A workflow run that has not started
    explains why its tasks have not. What a sensor waits for explains why it overruns or fails.
    """
    config = forecaster.config
    if not (workflow := config.get_job(entry.job).workflow):
        return
    if entry.state in _UNSTARTED_STATES and not workflow.final_jobs:
        names, states = [workflow.name], frozenset(_UNSTARTED_STATES)
    elif entry.run and workflow.is_sensor:
        yield from _iter_awaited_entries(forecaster, entry)
        return
    elif entry.run and (entry.state == "running" or entry.state in FAILURE_STATES):
        upstream_names = config.graph.get_upstream_closure(workflow.final_jobs)
        names = [name for name in upstream_names if name.startswith(f"{workflow.name}/")]
        states = frozenset({"running"}) if entry.state == "running" else FAILURE_STATES
    else:
        return
    names = [name for name in names if name in config.jobs and config.jobs[name].monitor]
    siblings = iter_sibling_entries(forecaster.find_entry, entry, names)
    yield from (sibling for sibling in siblings if sibling.state in states)


def _iter_awaited_entries(forecaster: Forecaster, sensor: Entry) -> Iterator[Entry]:
    """Yield the unsuccessful upstreams of `sensor`, and those that they wait for in turn."""
    pending = [upstream for _, upstream in find_upstreams(forecaster, sensor) if upstream]
    visited_jobs = {sensor.job}
    for entry in pending:
        if entry.state != "success" and entry.job not in visited_jobs:
            visited_jobs.add(entry.job)
            pending += get_upstream_entries(forecaster, entry)
            yield entry
