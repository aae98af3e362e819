"""`KubernetesSource`: the CronJobs of one context of a kubeconfig."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property

import msgspec

from pyscheduler.config.sections.kubernetes import get_kubeconfig_paths
from pyscheduler.sources.base import Source
from pyscheduler.sources.kubernetes import actions
from pyscheduler.sources.kubernetes.client import KubernetesClient
from pyscheduler.sources.kubernetes.cluster_sync import ClusterSync
from pyscheduler.sources.kubernetes.pod_logs import LogPosition, iter_log_chunks
from pyscheduler.sources.kubernetes.pods import fetch_job_pods
from pyscheduler.sources.records import (
    ActionRequest,
    LogChunk,
    LogRequest,
    SyncBatch,
    SyncedJob,
    SyncRequest,
)

_MAX_CHUNK_BYTES = 2**20


class KubernetesSource(Source):
    supported_actions = frozenset({"run", "kill", "hold", "release"})

    @cached_property
    def _client(self) -> KubernetesClient:
        context = self.config.options.get("context")
        return KubernetesClient(get_kubeconfig_paths(self.config), context, self.secrets)

    @cached_property
    def _sync(self) -> ClusterSync:
        return ClusterSync(self._client, self.config)

    def fetch_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        return self._sync.iter_batches(request)

    def watch_changes(self, notify: Callable[[], None]) -> None:
        self._sync.start_watches(notify)

    def read_log(self, request: LogRequest) -> LogChunk:
        """Return the next output of the Job's pods, which are read one after the other."""
        run, namespace = request.run, request.job.name.partition("/")[0]
        position = msgspec.json.decode(request.position or "{}", type=LogPosition)
        pods = fetch_job_pods(self._client, namespace, run.log_reference or "", run.external_id)
        names = [pod.metadata.name for pod in pods]
        for pod in pods[names.index(position.pod) if position.pod in names else 0 :]:
            data, end = b"", position
            with closing(iter_log_chunks(self._client, pod, position)) as chunks:
                for chunk, end in chunks:  # noqa: B007
                    data += chunk
                    if len(data) >= _MAX_CHUNK_BYTES:
                        break
            if data:
                if end.pod != position.pod and (position.pod or len(pods) > 1):
                    data = f"[pysched: pod {end.pod}]\n".encode() + data
                return LogChunk(data, msgspec.json.encode(end).decode())
            if not pod.is_finished and run.finished is None:
                break  # there is no way back to it from a later pod
        return LogChunk(b"", request.position)

    def read_job_details(self, job: SyncedJob) -> Sequence[tuple[str, str]]:
        namespace, _, name = job.name.partition("/")
        spec = actions.fetch_cron_job(self._client, namespace, name)["spec"]
        container = spec["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]
        command = shlex.join([*container.get("command", ()), *container.get("args", ())])
        details = {"command": command, "image": container.get("image")}
        return [(label, text) for label, text in details.items() if text]

    def describe_action(self, request: ActionRequest) -> str:
        return actions.describe_action(request)

    def perform_action(self, request: ActionRequest) -> str:
        return actions.perform_action(self._client, request)

    def close(self) -> None:
        if "_client" in self.__dict__:
            self._client.close()
