"""The dependencies between DAGs: assets, triggers and sensors."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import NamedTuple

from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import get_midnight, parse_zone, to_local_date
from pyscheduler.sources.airflow.catalog import DagRecord
from pyscheduler.sources.airflow.definitions import AssetCondition, TaskDefinition


class Activator(NamedTuple):
    """A task whose every run starts a run of another DAG."""

    job: str
    asset_id: int | None = None  # None for a trigger


class Activation(NamedTuple):
    """What starts a DAG that has no schedule: any of `activators`, with all of `required_jobs`."""

    activators: tuple[Activator, ...] = ()
    required_jobs: tuple[str, ...] = ()


def get_dag_id(job_name: str) -> str:
    return job_name.partition("/")[0]


class DagLinks:
    """Omits any link that would close a cycle, such as that of a DAG that triggers itself."""

    def __init__(self, records: Mapping[str, DagRecord], now: float) -> None:
        self._records, self._now = records, now
        self.activations: dict[str, Activation] = {}
        self.awaited_jobs: dict[str, list[tuple[str, int]]] = {}  # with the run date offset
        self._upstreams: dict[str, list[str]] = {}
        self._triggers: dict[str, list[Activator]] = {}
        self._visited_dag_ids: set[str] = set()
        for dag_id, name, task in self._iter_tasks():
            self._upstreams[name] = [f"{dag_id}/{task_id}" for task_id in task.upstream_ids]
            self._upstreams.setdefault(dag_id, []).append(name)
            if task.is_trigger and task.target_dag_id:
                self._triggers.setdefault(task.target_dag_id, []).append(Activator(name))
        for dag_id in records:
            self._add_activation(dag_id)
        for dag_id, name, task in self._iter_tasks():
            if task.is_sensor and task.target_dag_id and task.target_dag_id in records:
                offset = self._compute_date_offset(dag_id, task.target_dag_id)
                jobs = self._add_edges([name], self._list_targets(task))
                self.awaited_jobs[name] = [(job, offset) for job in jobs]

    def _iter_tasks(self) -> Iterator[tuple[str, str, TaskDefinition]]:
        for dag_id, record in self._records.items():
            for task_id, task in record.definition.tasks.items():
                yield dag_id, f"{dag_id}/{task_id}", task

    def _add_activation(self, dag_id: str) -> None:
        record = self._records[dag_id]
        if dag_id in self._visited_dag_ids or record.timetable.build_settings():
            return
        self._visited_dag_ids.add(dag_id)
        activators, required_jobs = tuple(self._triggers.get(dag_id, ())), tuple[str, ...]()
        if condition := record.definition.asset_condition:
            by_assets = self._reduce_condition(condition, record.definition.producers)
            required_jobs = () if activators else by_assets.required_jobs
            activators += by_assets.activators
        roots = [f"{dag_id}/{task_id}" for task_id in record.definition.root_task_ids]
        jobs = self._add_edges(roots, [activator.job for activator in activators])
        if activators := tuple(activator for activator in activators if activator.job in jobs):
            required_jobs = tuple(self._add_edges(roots, set(required_jobs) - set(jobs)))
            self.activations[dag_id] = Activation(activators, required_jobs)

    def _reduce_condition(
        self, condition: AssetCondition, producers: Mapping[int, tuple[str, ...]]
    ) -> Activation:
        if condition.asset_id is not None:
            jobs = [job for job in producers.get(condition.asset_id, ()) if job in self._upstreams]
            return Activation(tuple(Activator(job, condition.asset_id) for job in jobs))
        operands = [self._reduce_condition(operand, producers) for operand in condition.operands]
        if len(operands) == 1:
            return operands[0]
        if not (condition.requires_all and operands):
            return Activation(tuple(item for operand in operands for item in operand.activators))
        # The DAG runs as often as its rarest asset is updated.
        rarest, *others = sorted(operands, key=self._estimate_frequency)
        jobs = [other.activators[0].job for other in others if len(other.activators) == 1]
        jobs += [job for operand in operands for job in operand.required_jobs]
        return Activation(rarest.activators, tuple(jobs))

    def _estimate_frequency(self, activation: Activation) -> float:
        frequency = 0.0
        for activator in activation.activators:
            self._add_activation(dag_id := get_dag_id(activator.job))
            if upstream_activation := self.activations.get(dag_id):
                frequency += self._estimate_frequency(upstream_activation)
            else:
                frequency += 1 / self._records[dag_id].timetable.estimate_period()
        return frequency

    def _list_targets(self, sensor: TaskDefinition) -> list[str]:
        dag_id = sensor.target_dag_id or ""
        prefixes = tuple(target for target in sensor.target_tasks if target.endswith("."))
        return [
            f"{dag_id}/{task_id}"
            for task_id in self._records[dag_id].definition.tasks
            if task_id in sensor.target_tasks or task_id.startswith(prefixes)
        ] or [dag_id]

    def _compute_date_offset(self, dag_id: str, target_dag_id: str) -> int:
        """Return -1 if the target fires only later in the day, so an earlier run is awaited.

        The API does not show a sensor's `execution_delta`.
        """
        own, target = self._records[dag_id].timetable, self._records[target_dag_id].timetable
        # The start of the year keeps the result, and so the job's definition, stable.
        year_start = self._now - self._now % (365 * DAY)
        if not (target.expressions and (firing := own.find_first_after(year_start))):
            return 0
        day = to_local_date(firing, parse_zone(own.zone))
        midnight = get_midnight(day, parse_zone(target.zone))
        target_firing = target.find_first_after(midnight - 1) or inf
        return -1 if firing < target_firing < midnight + DAY else 0

    def _add_edges(self, names: list[str], upstreams: Iterable[str]) -> list[str]:
        """Make `names` depend on those of `upstreams` that close no cycle, and return those."""
        added = [
            upstream for upstream in sorted(set(upstreams)) if not self._reaches(upstream, names)
        ]
        for name in names:
            self._upstreams[name] += added
        return added

    def _reaches(self, start: str, names: list[str]) -> bool:
        visited, pending = {start}, [start]
        for name in pending:
            new_names = set(self._upstreams.get(name, ())) - visited
            visited |= new_names
            pending += new_names
        return not visited.isdisjoint(names)
