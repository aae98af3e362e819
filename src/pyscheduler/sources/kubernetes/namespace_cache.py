"""An in-memory copy of the CronJobs, Jobs and pods of a namespace, kept current by watches."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from threading import Thread

from pyscheduler.sources.kubernetes.client import ApiError, KubernetesClient
from pyscheduler.sources.kubernetes.pods import get_job_uid, sort_pods
from pyscheduler.sources.kubernetes.resources import CronJob, Job, Pod, Resource
from pyscheduler.sources.kubernetes.watches import (
    Change,
    Collection,
    Watch,
    list_collection,
    replay_changes,
)

# Pods come last, so that they are at least as recent as their Jobs.
_PLURALS = ("cronjobs", "jobs", "pods")


class CronJobsUnavailableError(ApiError):
    """CronJobs may not be listed, or the server does not have them in `batch/v1`."""


def call_on_thread[**P, T](
    function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> Future[T]:
    """Call `function` on a daemon thread, which unlike an executor's cannot delay the exit."""
    future = Future[T]()

    def run_function() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future


class NamespaceCache:
    """The objects of `namespace`, or of all namespaces if it is empty. Keys are uids.

    A deleted Job stays until `discard_deleted_jobs`, and a deleted pod for as long as its Job,
    because their last status may be the only record of a result.
    """

    def __init__(
        self, client: KubernetesClient, namespace: str, versions: Mapping[str, str]
    ) -> None:
        """`versions` has the resource version of each plural at the end of the previous sync."""
        self._client, self.namespace = client, namespace
        self.versions = dict(versions)
        self.cron_jobs: dict[str, CronJob] = {}
        self.jobs: dict[str, Job] = {}  # only those that a CronJob owns
        self.changed_job_uids: set[str] = set()
        self.deleted_job_uids: set[str] = set()
        self.can_read_pods = True
        self.warnings: dict[str, str] = {}  # by plural
        self._pods_by_job: dict[str, dict[str, Pod]] = {}
        self._watches: dict[str, Watch] = {}

    @property
    def is_watching_pods(self) -> bool:
        return "pods" in self._watches

    def get_pods(self, job_uid: str) -> list[Pod]:
        return sort_pods(self._pods_by_job.get(job_uid, {}).values())

    def start_watches(self, notify: Callable[[], None]) -> None:
        """Watch each listed collection that has no watch."""
        for plural in self.versions.keys() - self._watches.keys():
            collection = Collection(self.namespace, plural)
            self._watches[plural] = Watch(self._client, collection, self.versions[plural], notify)

    def refresh_objects(self) -> None:
        """Apply what the watches have seen, and list each collection that has no live watch."""
        stale_plurals = [plural for plural in _PLURALS if not self._drain_watch(plural)]
        # Only a watch from the previous version shows the objects that were deleted since then.
        replays = {
            plural: call_on_thread(
                replay_changes, self._client, Collection(self.namespace, plural), version
            )
            for plural in stale_plurals
            if plural != "cronjobs" and (version := self.versions.get(plural))
        }
        listings = {plural: self._list_objects(plural) for plural in stale_plurals}
        for plural, listing in listings.items():
            changes = replays[plural].result() if plural in replays else []
            if listing:
                self._apply_listing(plural, *listing, changes)
            else:
                self.versions.pop(plural, None)

    def add_pods(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._pods_by_job.setdefault(get_job_uid(pod), {})[pod.metadata.uid] = pod

    def discard_deleted_jobs(self) -> None:
        for uid in self.deleted_job_uids:
            self.jobs.pop(uid, None)
            self._pods_by_job.pop(uid, None)
        self.deleted_job_uids.clear()

    def _drain_watch(self, plural: str) -> bool:
        """Apply the changes that the watch of `plural` has seen, and return whether it is live."""
        if not (watch := self._watches.get(plural)):
            return False
        changes, error = watch.pop_changes()
        for change in changes:
            self.versions[plural] = change.object.metadata.resource_version
            self._apply_change(change)
        self.warnings.pop(plural, None)
        if error:
            del self._watches[plural]
            if isinstance(error, ApiError) and error.status == 403:
                self.warnings[plural] = f"Jobs that are deleted between syncs are lost: {error}"
        return error is None

    def _list_objects(self, plural: str) -> tuple[list[Resource], str] | None:
        """Return the objects and their version, or None for pods that may not be listed."""
        try:
            listing = list_collection(self._client, Collection(self.namespace, plural))
        except ApiError as error:
            if plural == "cronjobs" and error.status == 404:
                message = "the server has no CronJobs in batch/v1, which needs Kubernetes 1.21"
                raise CronJobsUnavailableError(404, message) from None
            if plural == "jobs" or error.status != 403:
                raise
            if plural == "cronjobs":
                raise CronJobsUnavailableError(403, str(error)) from None
            self.can_read_pods = False
            self.warnings[plural] = f"exit codes and logs are missing: {error}"
            return None
        if plural == "pods" and not self.can_read_pods:
            self.can_read_pods = True
            self.warnings.pop(plural, None)
        return listing

    def _apply_listing(
        self, plural: str, objects: list[Resource], version: str, replayed_changes: list[Change]
    ) -> None:
        self.versions[plural] = version
        if plural == "cronjobs":
            self.cron_jobs.clear()
        elif plural == "jobs":
            # How these ended is unknown, unless a deletion is among the changes.
            listed_uids = {item.metadata.uid for item in objects}
            for uid in self.jobs.keys() - listed_uids - self.deleted_job_uids:
                del self.jobs[uid]
                self._pods_by_job.pop(uid, None)
        else:
            for uid in self._pods_by_job.keys() - self.jobs.keys():
                del self._pods_by_job[uid]
        for item in objects:
            self._apply_change(Change("ADDED", item))
        for change in replayed_changes:
            if change.type == "DELETED":
                self._apply_change(change)

    def _apply_change(self, change: Change) -> None:
        item, is_deleted = change.object, change.type == "DELETED"
        uid = item.metadata.uid
        if change.type == "BOOKMARK":
            return
        if isinstance(item, CronJob):
            self.cron_jobs[uid] = item
            if is_deleted or item.metadata.deletion_timestamp:  # it no longer fires
                del self.cron_jobs[uid]
        elif isinstance(item, Job):
            if item.metadata.find_owner("CronJob"):
                self.jobs[uid] = item
                self.changed_job_uids.add(uid)
                if is_deleted:
                    self.deleted_job_uids.add(uid)
            else:
                self.jobs.pop(uid, None)  # it may have been orphaned
        elif (job_uid := get_job_uid(item)) in self.jobs or not is_deleted:
            self.add_pods([item])
        else:
            self._pods_by_job.pop(job_uid, None)
