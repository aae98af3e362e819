"""The runs that have changed in a `NamespaceCache`, with the log tails of the failed ones."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched

from msgspec.structs import replace

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig, SyncedJobState
from pyscheduler.sources.kubernetes.client import ApiError, KubernetesClient
from pyscheduler.sources.kubernetes.job_runs import build_run, get_cron_job_name
from pyscheduler.sources.kubernetes.namespace_cache import NamespaceCache, call_on_thread
from pyscheduler.sources.kubernetes.pod_logs import fetch_log_tail
from pyscheduler.sources.kubernetes.pods import (
    MAX_STARTUP_SECONDS,
    describe_wait,
    fetch_job_pods,
    find_failed_pod,
    find_main_container,
    has_job_started,
)
from pyscheduler.sources.kubernetes.resources import Job, Pod
from pyscheduler.sources.records import SyncedRun, SyncRequest

_BATCH_SIZE = 1000
_CONCURRENT_LOG_COUNT = 8
# Per sync, so that unreachable nodes cannot make the source stale. The newest logs come first.
_LOG_TAILS_TIMEOUT_SECONDS = 20


class RunCollector:
    def __init__(self, client: KubernetesClient, config: SourceConfig) -> None:
        self._client, self._config = client, config
        self._unfinished_uids: set[str] = set()
        self._tail_keys: dict[str, tuple[str, int]] = {}  # by Job: the pod and its restart count
        self._runs: list[tuple[SyncedRun, Pod | None]] = []  # with the pod whose tail to save
        self.waits: dict[str, SyncedJobState] = {}  # by job name
        self.log_warning = ""

    def collect_runs(self, caches: list[NamespaceCache], request: SyncRequest) -> None:
        """Find the runs to report, and set `waits`."""
        open_runs = {run.external_id: run for run in request.open_runs}
        # A pod's change, or the time alone, can change the run of an unfinished Job.
        recheck_uids, self._unfinished_uids = self._unfinished_uids | open_runs.keys(), set()
        self._runs, self.waits = [], {}
        for cache in caches:
            uids, cache.changed_job_uids = cache.changed_job_uids | recheck_uids, set()
            for uid in uids & cache.jobs.keys():
                self._collect_job(cache, cache.jobs[uid], open_runs.pop(uid, None), request)
            cache.discard_deleted_jobs()
        reason = "the Job was deleted before its result was synced"
        for run in open_runs.values():
            self._runs.append(
                (replace(run, state="lost", finished=request.now, reason=reason), None)
            )
        self._tail_keys = {
            uid: key for uid, key in self._tail_keys.items() if uid in self._unfinished_uids
        }

    def iter_run_batches(self) -> Iterator[list[SyncedRun]]:
        """Yield the collected runs, newest first. Those that wait for a log come last."""
        items, self._runs = sorted(self._runs, key=lambda item: -item[0].started), []
        plain_runs = (run for run, pod in items if not pod)
        yield from map(list, batched(plain_runs, _BATCH_SIZE, strict=False))
        deadline = time.monotonic() + _LOG_TAILS_TIMEOUT_SECONDS
        failures = [(run, pod) for run, pod in items if pod]
        for batch in batched(failures, _BATCH_SIZE // 10, strict=False):
            futures = [
                call_on_thread(self._add_tails, batch[index::_CONCURRENT_LOG_COUNT], deadline)
                for index in range(min(_CONCURRENT_LOG_COUNT, len(batch)))
            ]
            yield [run for future in futures for run in future.result()]

    def _collect_job(
        self, cache: NamespaceCache, job: Job, open_run: SyncedRun | None, request: SyncRequest
    ) -> None:
        uid, name = job.metadata.uid, get_cron_job_name(job)
        # A result is final: its pod may be gone by now, with the exit code and the reason.
        if not self._config.is_included(name) or request.has_finished_run(uid):
            return
        pods = cache.get_pods(uid)
        has_failed = job.find_condition("Failed") is not None
        # The watch of the pods may be behind that of the Jobs.
        if has_failed and cache.is_watching_pods and not (pods and pods[-1].is_finished):
            with suppress(ApiError):
                metadata = job.metadata
                cache.add_pods(fetch_job_pods(self._client, metadata.namespace, metadata.name, uid))
            pods = cache.get_pods(uid)
        owner = job.metadata.find_owner("CronJob")
        cron_job = cache.cron_jobs.get(owner.uid) if owner else None
        deleted_at = request.now if uid in cache.deleted_job_uids else None
        run = build_run(job, pods, cron_job, deleted_at)
        wait_reason = describe_wait(job, pods, request.now) if cache.can_read_pods else ""
        if run.finished is None:
            self._unfinished_uids.add(uid)
            if wait_reason:
                is_overdue = request.now - run.started > MAX_STARTUP_SECONDS
                self.waits[name] = SyncedJobState(run.started if is_overdue else None, wait_reason)
            if cache.can_read_pods and not (open_run or has_job_started(job, pods)):
                return
        elif run.finished < request.history_start and not open_run:
            return
        elif run.state != "success" and wait_reason and pods:
            run = replace(run, reason=f"{wait_reason}, {run.reason}")
        pod = None if run.state == "success" else self._select_tail_pod(run, pods)
        if pod or not open_run or run != replace(open_run, run_date=None, log_tail=None):
            self._runs.append((run, pod))

    def _select_tail_pod(self, run: SyncedRun, pods: list[Pod]) -> Pod | None:
        """Return the pod whose log to save now. `OnFailure` deletes it before the Job fails."""
        pod = find_failed_pod(pods)
        if run.finished is not None:
            return pod or (pods[-1] if pods else None)
        if not (pod and (container := find_main_container(pod))):
            return None
        key = pod.metadata.uid, container.restart_count + bool(container.state.terminated)
        is_new = self._tail_keys.get(run.external_id) != key
        self._tail_keys[run.external_id] = key
        return pod if is_new else None

    def _add_tails(
        self, failures: tuple[tuple[SyncedRun, Pod], ...], deadline: float
    ) -> list[SyncedRun]:
        return [
            replace(run, log_tail=self._fetch_tail(pod)) if time.monotonic() < deadline else run
            for run, pod in failures
        ]

    def _fetch_tail(self, pod: Pod) -> bytes | None:
        try:
            tail = fetch_log_tail(self._client, pod)
        except SourceError as error:  # a node that is down must not hold back the result
            if isinstance(error, ApiError) and error.status == 403:
                self.log_warning = "logs are not saved; grant `get` on pods/log in a Role"
            return None
        self.log_warning = ""
        return tail
