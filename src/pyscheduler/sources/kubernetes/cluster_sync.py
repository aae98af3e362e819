"""One sync of a cluster: its CronJobs as jobs, and their Jobs as runs."""

from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.kubernetes.client import KubernetesClient
from pyscheduler.sources.kubernetes.cron_jobs import build_synced_job, check_controller
from pyscheduler.sources.kubernetes.namespace_cache import (
    CronJobsUnavailableError,
    NamespaceCache,
    call_on_thread,
)
from pyscheduler.sources.kubernetes.run_collector import RunCollector
from pyscheduler.sources.records import SyncBatch, SyncedJob, SyncRequest

_ALL_NAMESPACES = ""


class _Cursor(Struct, frozen=True):
    context: str
    versions: dict[str, dict[str, str]] = {}  # by namespace and plural


class ClusterSync:
    def __init__(self, client: KubernetesClient, config: SourceConfig) -> None:
        self._client, self._config = client, config
        self._collector = RunCollector(client, config)
        self._caches: dict[str, NamespaceCache] = {}
        self._listed_jobs: list[SyncedJob] | None = None
        self._notify: Callable[[], None] | None = None

    def start_watches(self, notify: Callable[[], None]) -> None:
        self._notify = notify
        for cache in self._caches.values():
            cache.start_watches(notify)

    def iter_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        warnings = self._refresh_caches(request)
        caches, collector = list(self._caches.values()), self._collector
        collector.collect_runs(caches, request)
        cron_jobs = [cron_job for cache in caches for cron_job in cache.cron_jobs.values()]
        zone = self._config.options.get("timezone")
        jobs = [build_synced_job(cron_job, zone) for cron_job in cron_jobs]
        for index, job in enumerate(jobs):
            if wait := collector.waits.get(job.name):
                jobs[index] = replace(job, next_start=wait.next_start, wait_reason=wait.wait_reason)
        if jobs != self._listed_jobs:  # most changes are to Jobs
            # Kubernetes deletes old Jobs, so a firing before the first sync may have had one.
            yield SyncBatch(jobs, covered_from=None if request.cursor else request.now)
            self._listed_jobs = jobs
        for runs in collector.iter_run_batches():
            yield SyncBatch(runs=runs)
        versions = {cache.namespace: cache.versions for cache in caches}
        warnings += (warning for cache in caches for warning in cache.warnings.values())
        yield SyncBatch(
            cursor=msgspec.json.encode(_Cursor(self._client.context_name, versions)).decode(),
            warnings=[*warnings, *filter(None, [collector.log_warning])],
            scheduler_error=check_controller(cron_jobs, zone, request.now),
        )

    def _read_cursor(self, request: SyncRequest) -> _Cursor:
        context = self._client.context_name
        cursor = msgspec.json.decode(request.cursor or "null", type=_Cursor | None)
        if cursor and cursor.context != context:
            raise SourceError(
                f"the kubeconfig's current context has changed from {cursor.context!r} to "
                f"{context!r}; name one, with `context` or --source kubernetes:CONTEXT"
            )
        return cursor or _Cursor(context)

    def _refresh_caches(self, request: SyncRequest) -> list[str]:
        """Bring the caches up to date, and return a warning for each namespace that has none."""
        cursor = self._read_cursor(request)
        namespaces = self._config.options.get("namespaces") or ()
        errors = self._refresh_namespaces(namespaces or (_ALL_NAMESPACES,), cursor)
        if (error := errors.get(_ALL_NAMESPACES)) and error.status == 403:
            # The user has a Role, and no ClusterRole.
            namespace = self._client.default_namespace
            if all(name.startswith(f"{namespace}/") for name in request.known_jobs):
                errors = self._refresh_namespaces((namespace,), cursor)
        elif not (namespaces or error):
            self._caches = {_ALL_NAMESPACES: self._caches[_ALL_NAMESPACES]}
        for namespace, error in errors.items():
            # CronJobs that can no longer be listed must not count as removed.
            prefix = namespace and f"{namespace}/"
            has_known_jobs = any(name.startswith(prefix) for name in request.known_jobs)
            if has_known_jobs or not (self._caches or request.runs_own_jobs):
                raise error
        return [] if request.runs_own_jobs else list(map(str, errors.values()))

    def _refresh_namespaces(
        self, namespaces: tuple[str, ...], cursor: _Cursor
    ) -> dict[str, CronJobsUnavailableError]:
        futures, errors = {}, {}
        for namespace in dict.fromkeys(namespaces):
            if namespace not in self._caches:
                versions = cursor.versions.get(namespace, {})
                self._caches[namespace] = NamespaceCache(self._client, namespace, versions)
            futures[namespace] = call_on_thread(self._caches[namespace].refresh_objects)
        for namespace, future in futures.items():
            try:
                future.result()
            except CronJobsUnavailableError as error:
                errors[namespace] = error
                del self._caches[namespace]
            else:
                if self._notify:
                    self._caches[namespace].start_watches(self._notify)
        return errors
