"""One run on a cluster: create its Job, follow it, store its log and result, and delete the Job.

Each step can be repeated, so a new executor resumes wherever the previous one was killed.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from math import inf

from msgspec.structs import replace

from pyscheduler.errors import InvalidValue, PyschedError, SourceError, StoreError
from pyscheduler.runner.cluster_launcher import ClusterLaunch
from pyscheduler.schedule.model.states import CANNOT_START_PREFIX
from pyscheduler.schedule.timeutils.durations import DAY, format_duration
from pyscheduler.sources.kubernetes.actions import delete_job
from pyscheduler.sources.kubernetes.client import (
    ApiError,
    KubernetesClient,
    TransportError,
    build_path,
)
from pyscheduler.sources.kubernetes.executor.log_copier import LogCopier
from pyscheduler.sources.kubernetes.executor.manifest import build_job_name, build_manifest
from pyscheduler.sources.kubernetes.executor.run_store import RunResult, RunStore
from pyscheduler.sources.kubernetes.job_runs import get_final_state
from pyscheduler.sources.kubernetes.pods import (
    describe_wait,
    fetch_job_pods,
    find_failed_pod,
    find_main_container,
    get_exit_details,
)
from pyscheduler.sources.kubernetes.resources import Condition, Job, Pod

type ClientFactory = Callable[[str, str | None], KubernetesClient]

_MIN_POLL_INTERVAL_SECONDS = 0.2
_MAX_POLL_INTERVAL_SECONDS = 5
_MIN_STREAM_SECONDS = 1
_MAX_RETRY_DELAY_SECONDS = 15
_CREATE_TIMEOUT_SECONDS = 300  # an outage that lasts longer fails the attempt
_LOG_TIMEOUT_SECONDS = 30  # the result then no longer waits for the log
_CLEANUP_TIMEOUT_SECONDS = DAY


def _is_transient(error: PyschedError) -> bool:
    if isinstance(error, ApiError):
        return error.status in (408, 409, 429) or error.status >= 500
    return isinstance(error, TransportError | StoreError)


class ClusterRun:
    def __init__(self, launch: ClusterLaunch, store: RunStore, get_client: ClientFactory) -> None:
        self._launch, self._store, self._client_factory = launch, store, get_client
        self._token: str = launch.spec["token"]
        self._name = build_job_name(launch.spec["job"], self._token)
        self._timeout_at = launch.spec["started_at"] + (launch.spec["timeout"] or inf)
        self._wake_event, self._launch_lock = threading.Event(), threading.Lock()
        self._stop_reason: str | None = None
        self._written_reason: str | None = None
        self._last_pods: list[Pod] = []
        self._is_deleting = self._is_log_complete = False
        self._active_at = time.monotonic()  # when the Job was last seen to change
        self._error_since: float | None = None

    def request_stop(self, reason: str) -> None:
        if self._stop_reason is None:
            self._stop_reason = reason
            self._wake_event.set()

    def run_to_completion(self) -> None:
        """Return once the launch file is no longer needed. Raises `StoreError` to be retried."""
        if not (row := self._store.find_state(self._token)):
            return  # the claim was rolled back
        state, self._stop_reason = row
        save_position = partial(self._save_launch, sync=False)
        with closing(LogCopier(self._store.path, self._launch, save_position)) as self._log:
            # A result replaces `lost`, which an operator's mark sets too.
            if state == "running" or (state == "lost" and self._launch.job_uid):
                self._store.write_result(self._launch, self._wait_for_result())
            if self._launch.is_submitted:
                self._clean_up()

    def _get_client(self) -> KubernetesClient:
        return self._client_factory(self._launch.kubeconfig, self._launch.context)

    def _save_launch(self, *, sync: bool = True) -> None:
        with self._launch_lock:
            self._store.write_launch(self._launch, sync=sync)

    def _write_reason(self, reason: str) -> None:
        if reason != self._written_reason:
            self._store.write_reason(self._token, reason)
            self._written_reason = reason

    def _wait_for_result(self) -> RunResult:
        while True:
            self._wake_event.clear()
            try:
                result = self._poll_job() if self._launch.job_uid else self._create_job()
            except (SourceError, InvalidValue) as error:
                result = self._handle_error(error)
                delay_seconds = self._compute_retry_delay()
            else:
                self._error_since = None
                idle_seconds = time.monotonic() - self._active_at
                delay_seconds = min(idle_seconds / 4, _MAX_POLL_INTERVAL_SECONDS)
            if result:
                return result
            time.sleep(_MIN_POLL_INTERVAL_SECONDS)
            seconds_until_timeout = self._timeout_at - time.time()
            self._wake_event.wait(
                min(delay_seconds, seconds_until_timeout if seconds_until_timeout > 0 else inf)
            )

    def _get_error_seconds(self) -> float:
        self._error_since = self._error_since or time.monotonic()
        return time.monotonic() - self._error_since

    def _compute_retry_delay(self) -> float:
        return min(1 + self._get_error_seconds() / 2, _MAX_RETRY_DELAY_SECONDS)

    def _handle_error(self, error: PyschedError) -> RunResult | None:
        """Return a result if the Job will not be created. One that exists is never given up."""
        error_seconds = self._get_error_seconds()
        if self._launch.job_uid:
            self._write_reason(f"its Job cannot be followed: {error}")
            row = self._store.find_state(self._token)
            is_marked = not row or row[0] != "running"
            return RunResult("lost", str(error)) if is_marked else None
        if termination := self._find_termination():
            return termination
        if _is_transient(error) and error_seconds < _CREATE_TIMEOUT_SECONDS:
            self._write_reason(f"{CANNOT_START_PREFIX}{error}")
            return None
        self._log.write_message(f"could not start: {error}")
        # The reason is shown more widely than the log, and these errors quote the manifest.
        is_rejected = isinstance(error, ApiError) and error.status in (400, 422)
        cause = "the API server rejected the Job; see the log" if is_rejected else error
        return RunResult("failed", f"could not start: {cause}")

    def _find_termination(self) -> RunResult | None:
        if self._launch.termination:
            state, reason = self._launch.termination
            return RunResult("timeout" if state == "timeout" else "killed", reason)
        if self._stop_reason:
            return RunResult("killed", self._stop_reason)
        if time.time() < self._timeout_at:
            return None
        reason = f"timed out after {format_duration(self._launch.spec['timeout'])}"
        wait_reason = (self._written_reason or "").removeprefix(CANNOT_START_PREFIX)
        return RunResult("timeout", f"{reason}: {wait_reason}" if wait_reason else reason)

    def _find_job(self) -> Job | None:
        path = build_path(self._launch.namespace or "", "jobs", self._name)
        try:
            return self._get_client().send_request("GET", path, Job)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _create_job(self) -> RunResult | None:
        launch = self._launch
        if not (job := self._find_job() if launch.is_submitted else None):
            if termination := self._find_termination():
                return termination
            client, manifest = self._get_client(), build_manifest(launch)
            namespace = manifest["metadata"]["namespace"] or client.default_namespace
            launch.namespace = manifest["metadata"]["namespace"] = namespace
            launch.context, launch.is_submitted = client.context_name, True
            self._save_launch()
            job = client.send_request("POST", build_path(namespace, "jobs"), Job, manifest)
        launch.job_uid, self._active_at = job.metadata.uid, time.monotonic()
        self._save_launch()
        return None

    def _fetch_pods(self) -> list[Pod]:
        namespace, uid = self._launch.namespace or "", self._launch.job_uid or ""
        pods = fetch_job_pods(self._get_client(), namespace, self._name, uid)
        if pods and pods != self._last_pods:
            self._last_pods, self._active_at = pods, time.monotonic()
        return pods

    def _poll_job(self) -> RunResult | None:
        job, pods = self._find_job(), self._fetch_pods()
        if job and (condition := job.final_condition) and not self._launch.termination:
            return self._finish_run(condition, pods)
        if job is None and all(pod.is_finished for pod in pods):
            self._copy_remaining_output(pods)
            exit_code, _ = get_exit_details(find_failed_pod(self._last_pods))
            # Unless it was seen being deleted, it may have finished first.
            result = RunResult("killed" if self._last_pods else "lost", "its Job was deleted")
            return replace(self._find_termination() or result, exit_code=exit_code)
        live_pod = next((pod for pod in pods if not pod.is_finished), None)
        # A Job whose pods have finished is about to have a result of its own.
        has_result = pods and not (live_pod or self._launch.termination)
        if termination := self._find_termination():
            if not (self._is_deleting or has_result):
                self._terminate_job(termination, pods)
        elif job:
            wait_reason = describe_wait(job, pods, time.time())
            self._write_reason(wait_reason and CANNOT_START_PREFIX + wait_reason)
        # The pods of a parallel Job are copied one after the other, when it ends.
        if len(pods) == 1 and live_pod and not self._log.is_following:
            self._follow_output(live_pod)
        return None

    def _follow_output(self, pod: Pod) -> None:
        opened_at = time.monotonic()

        def handle_stream_end() -> None:
            # The container has probably exited, unless the stream could not be followed at all.
            if time.monotonic() - opened_at > _MIN_STREAM_SECONDS:
                self._active_at = time.monotonic()
                self._wake_event.set()

        if find_main_container(pod):
            self._log.follow_output(self._get_client(), pod, handle_stream_end)

    def _terminate_job(self, result: RunResult, pods: list[Pod]) -> None:
        """Delete the Job, which stays visible until its pods have exited."""
        with suppress(PyschedError):
            self._copy_output(pods)
        self._launch.termination = result.state, result.reason or ""
        self._save_launch()
        delete_job(self._get_client(), self._launch.namespace or "", self._name, "Foreground")
        self._is_deleting, self._active_at = True, time.monotonic()

    def _finish_run(self, condition: Condition, pods: list[Pod]) -> RunResult:
        self._copy_remaining_output(pods)
        state, end_time = get_final_state(condition), condition.last_transition_time
        # The cluster's times are whole seconds, so one that has just passed is less exact than now.
        is_recent = not end_time or time.time() - end_time.timestamp() < 2
        finished_at = end_time.timestamp() if end_time and not is_recent else None
        if state == "success":
            return RunResult(state, None, 0, finished_at)
        exit_code, reason = get_exit_details(find_failed_pod(self._last_pods))
        if state == "timeout":
            termination = self._find_termination()
            reason = (termination and termination.reason) or condition.reason
        elif exit_code in self._launch.spec.get("success_exit_codes", ()):
            state = "success"
        elif exit_code is None:
            reason = reason or "its pod was deleted"
        return RunResult(state, reason, exit_code, finished_at)

    def _copy_output(self, pods: list[Pod]) -> None:
        names = [pod.metadata.name for pod in pods]
        current_name = self._log.position.pod
        for pod in pods[names.index(current_name) if current_name in names else 0 :]:
            self._log.copy_output(self._get_client(), pod)

    def _copy_remaining_output(self, pods: list[Pod]) -> None:
        """Raise a transient error for a while, so that the log precedes the result."""
        try:
            self._copy_output(pods)
            self._is_log_complete = True
        except PyschedError as error:
            is_retried = isinstance(error, SourceError) and _is_transient(error)
            if is_retried and self._get_error_seconds() < _LOG_TIMEOUT_SECONDS:
                raise
            self._log.write_message(f"the rest of the log is in the Job {self._name}: {error}")

    def _clean_up(self) -> None:
        """Delete the Job once its whole log is saved. If it cannot be saved, the Job stays."""
        self._error_since = None
        while self._get_error_seconds() < _CLEANUP_TIMEOUT_SECONDS:
            try:
                if self._launch.job_uid and not self._is_log_complete:
                    self._copy_output(self._fetch_pods())
                delete_job(self._get_client(), self._launch.namespace or "", self._name)
                return
            except PyschedError as error:
                if not _is_transient(error):
                    return
            time.sleep(self._compute_retry_delay())
