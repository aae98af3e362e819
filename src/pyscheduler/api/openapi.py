"""OpenAPI document, generated from the query and response types."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from pyscheduler.api.queries import ForecastQuery, Query, RunsQuery
from pyscheduler.api.responses import JSON_MEDIA_TYPE, Failure, Health
from pyscheduler.reports.forecast import EntryReport
from pyscheduler.reports.jobs import JobReport
from pyscheduler.reports.run_history import RunReport
from pyscheduler.reports.status import StatusReport

type Document = dict[str, Any]

_PATHS: dict[str, tuple[str, type[Query], Any]] = {
    "forecast": ("Forecast starts and their dependencies", ForecastQuery, list[EntryReport]),
    "runs": ("Recorded runs, oldest first, paginated", RunsQuery, list[RunReport]),
    "status": ("Current problems, running jobs and next starts", Query, StatusReport),
    "jobs": ("Every job, with its state and next start", Query, list[JobReport]),
}
_ERROR_DESCRIPTIONS = {
    "400": "A parameter is invalid, or the window is too large",
    "401": "The token is missing or invalid; or, with no token, the client is another user",
    "503": "The config or the store cannot be read",
}
_LINK_HEADER = {
    "description": 'The next page, as rel="next", if any.',
    "schema": {"type": "string"},
}


@cache
def build_openapi_document(has_token: bool) -> Document:
    (failure_schema, health_schema, *response_schemas), schemas = msgspec.json.schema_components(
        [Failure, Health, *(response_type for _, _, response_type in _PATHS.values())],
        ref_template="#/components/schemas/{name}",
    )
    error_responses = {
        status_code: _build_response(description, failure_schema)
        for status_code, description in _ERROR_DESCRIPTIONS.items()
    }
    paths: Document = {}
    for name, response_schema in zip(_PATHS, response_schemas, strict=True):
        summary, query_type, _ = _PATHS[name]
        success_response = _build_response(summary, response_schema)
        if query_type is RunsQuery:
            success_response["headers"] = {"Link": _LINK_HEADER}
        operation = _build_operation(name, summary, {"200": success_response, **error_responses})
        paths[f"/api/{name}"] = {"get": operation | {"parameters": _build_parameters(query_type)}}
    metrics_response = {
        "description": "Prometheus text format",
        "content": {"text/plain": {"schema": {"type": "string"}}},
    }
    metrics_responses = {"200": metrics_response, **error_responses}
    paths["/metrics"] = {"get": _build_operation("metrics", "Metrics", metrics_responses)}
    health_responses = {
        "200": _build_response("Both are readable", health_schema),
        "503": _build_response("At least one is unreadable", health_schema),
    }
    operation = _build_operation(
        "health", "Whether the config and the store can be read", health_responses
    )
    paths["/healthz"] = {"get": operation | {"security": []}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "pysched", "version": version("pyscheduler")},
        "paths": paths,
        "security": [{"token": []}] if has_token else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(name: str, summary: str, responses: Document) -> Document:
    return {"operationId": name, "summary": summary, "responses": responses}


def _build_response(description: str, schema: Document) -> Document:
    return {"description": description, "content": {JSON_MEDIA_TYPE: {"schema": schema}}}


def _build_parameters(query_type: type[Query]) -> list[Document]:
    _, components = msgspec.json.schema_components([query_type])
    parameters = []
    for name, schema in components[query_type.__name__]["properties"].items():
        if not schema.get("default"):  # an empty default marks an omitted parameter
            schema.pop("default", None)
        description = schema.pop("description")
        parameters.append(
            {"name": name, "in": "query", "description": description, "schema": schema}
        )
    return parameters
