"""Starlette application: routes, middleware, and responses for config and store errors."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import IO
from urllib.parse import urlencode

from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from pyscheduler.api import handlers
from pyscheduler.api.auth import AuthMiddleware
from pyscheduler.api.openapi import build_openapi_document
from pyscheduler.api.queries import ForecastQuery, Query, RunsQuery, parse_query
from pyscheduler.api.responses import (
    DEFAULT_HEADERS,
    JSON_MEDIA_TYPE,
    Health,
    build_error_response,
    build_json_response,
)
from pyscheduler.errors import InvalidValue, StoreError
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.reports.jobs import build_job_reports
from pyscheduler.reports.status import build_status_report
from pyscheduler.workspace.workspace import Workspace

# The GIL serializes the handlers, so more threads would only increase memory use.
_MAX_WORKER_THREADS = 2
_RESPONSE_CHUNK_BYTES = 2**20
_HANDLED_ERRORS = (HTTPException, InvalidValue, StoreError)


def create_app(workspace: Workspace, hosts: Sequence[str], token: str | None = None) -> Starlette:
    """Build the application. `hosts` lists the accepted `Host` header values.

    Raise `ConfigError` if the config is invalid.
    """
    endpoints = _Endpoints(workspace, has_token=bool(token))
    middleware = [Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)]
    middleware.append(Middleware(AuthMiddleware, token=token, public_paths=["/healthz"]))
    app = Starlette(
        routes=[
            Route("/api/forecast", endpoints.get_forecast),
            Route("/api/runs", endpoints.get_runs),
            Route("/api/status", endpoints.get_status),
            Route("/api/jobs", endpoints.get_jobs),
            Route("/metrics", endpoints.get_metrics),
            Route("/healthz", endpoints.get_health),
            Route("/openapi.json", endpoints.get_openapi_document),
        ],
        middleware=middleware,
        exception_handlers=dict.fromkeys(_HANDLED_ERRORS, _build_exception_response),
        lifespan=endpoints.lifespan,
    )
    app.router.redirect_slashes = False
    return app


class _Endpoints:
    """Route handlers. They share a `LiveMonitor`, so a status request recomputes only changes."""

    def __init__(self, workspace: Workspace, has_token: bool) -> None:
        self._live_monitor = LiveMonitor(workspace)
        self._has_token = has_token
        self._monitor_lock = asyncio.Lock()
        # Separate limiters, so that queued forecasts do not delay the other endpoints.
        self._forecast_limiter = CapacityLimiter(_MAX_WORKER_THREADS)
        self._read_limiter = CapacityLimiter(_MAX_WORKER_THREADS)

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._live_monitor.close()

    async def get_forecast(self, request: Request) -> Response:
        query = parse_query(request.query_params, ForecastQuery)
        body = await self._run_in_thread(handlers.handle_forecast, query, self._forecast_limiter)
        headers = DEFAULT_HEADERS | {"Content-Length": str(body.tell())}
        return StreamingResponse(_iter_chunks(body), headers=headers, media_type=JSON_MEDIA_TYPE)

    async def get_runs(self, request: Request) -> Response:
        query = parse_query(request.query_params, RunsQuery)
        page, cursor = await self._run_in_thread(handlers.handle_runs, query, self._read_limiter)
        response = build_json_response(page)
        if cursor:
            parameters = request.query_params.multi_items()
            other_parameters = [(name, value) for name, value in parameters if name != "cursor"]
            next_page_query = urlencode([*other_parameters, ("cursor", cursor)])
            response.headers["Link"] = f'<runs?{next_page_query}>; rel="next"'
        return response

    async def get_status(self, request: Request) -> Response:
        return build_json_response(await self._build_report(request, build_status_report))

    async def get_jobs(self, request: Request) -> Response:
        return build_json_response(await self._build_report(request, build_job_reports))

    async def get_metrics(self, request: Request) -> Response:
        from pyscheduler.reports.metrics import MEDIA_TYPE, render_metrics

        body = await self._build_report(request, render_metrics)
        return Response(body, headers=DEFAULT_HEADERS, media_type=MEDIA_TYPE)

    async def get_health(self, _: Request) -> Response:
        """Return 200 or 503. The endpoint is unauthenticated, so the response omits the error."""
        try:
            await self._run_in_thread(handlers.check_store, Query(), self._read_limiter)
        except HTTPException, StoreError:
            return build_json_response(Health("unavailable"), 503)
        return build_json_response(Health("ok"))

    async def get_openapi_document(self, _: Request) -> Response:
        return build_json_response(build_openapi_document(self._has_token))

    async def _run_in_thread[Q, T](
        self, handler: Callable[[Workspace, Q], T], query: Q, limiter: CapacityLimiter
    ) -> T:
        workspace = await self._get_current_workspace()
        return await to_thread.run_sync(handler, workspace, query, limiter=limiter)

    async def _get_current_workspace(self) -> Workspace:
        async with self._monitor_lock:
            await self._poll_monitor()
            return Workspace.from_config(
                self._live_monitor.monitor.config, self._live_monitor.health.store_path
            )

    async def _poll_monitor(self) -> None:
        await self._live_monitor.poll_changes()
        if self._live_monitor.health.config_error:  # may quote a command or variable
            raise HTTPException(503, "the config is invalid; run `pysched validate` for the errors")

    async def _build_report[T](self, request: Request, build: Callable[[JobMonitor], T]) -> T:
        """Call `build` with the live monitor, or with a new one if the request has `now`."""

        def build_live_report() -> T:
            with self._live_monitor.monitor.open_transaction():
                return build(self._live_monitor.monitor)

        query = parse_query(request.query_params, Query)
        if not query.now:
            async with self._monitor_lock:
                await self._poll_monitor()
                # `LiveMonitor` does not wait for a store lock. The fallback below does, or reports
                # the error.
                with suppress(StoreError):
                    if not self._live_monitor.health.store_error:
                        return await self._live_monitor.run_on_store_thread(build_live_report)
        handler = partial(handlers.handle_monitor_report, build)
        return await self._run_in_thread(handler, query, self._read_limiter)


async def _build_exception_response(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hint = "; /openapi.json lists the paths" if error.status_code == 404 else ""
        return build_error_response(error.status_code, error.detail + hint, error.headers)
    return build_error_response(503 if isinstance(error, StoreError) else 400, str(error))


def _iter_chunks(body: IO[bytes]) -> Iterator[bytes]:
    with body:
        body.seek(0)
        while chunk := body.read(_RESPONSE_CHUNK_BYTES):
            yield chunk
