"""The OpenAPI document and an offline Swagger UI."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.constants import REF_TEMPLATE
from fastapi_swagger import patch_fastapi
from pydantic.json_schema import models_json_schema

from app.schemas.base import Problem
from app.schemas.collections import UploadEvent
from app.schemas.responses import OpenAIError
from app.schemas.webhooks import WebhookEvent

DESCRIPTION = """Send a question and get a report whose every claim points at a span of a stored source.

To try it with no key or network, run the examples unchanged: **add documents**, then **start research**,
then **get report** with the `id` that you were given.

An error has a stable `code` to branch on. Agents can use the same runs by MCP, at `/mcp`."""

TAGS = [
    {"name": "Collections", "description": "Your own documents, to research in."},
    {"name": "Runs", "description": "Start and control research and debate runs."},
    {"name": "Status", "description": "Watch a run by polling, long polling or an event stream."},
    {"name": "Results", "description": "The report, its claims and the sources behind them."},
    {"name": "OpenAI", "description": "Research through OpenAI's Responses API, with errors in its format."},
    {"name": "Cache", "description": "The cache of external searches that all runs share."},
    {"name": "Operations", "description": "Health and metrics."},
]

_SCHEMA_EXAMPLES = {
    "Status": {
        "id": "run_064a1f0c2b3d4e5f60718293a4b5c6",
        "kind": "research",
        "status": "running",
        "phase": "analyse",
        "iteration": 1,
        "progress": {"searches": 2, "sources": 7, "findings": 0, "gaps": 0},
        "usage": {
            "model_calls": 1,
            "searches": 2,
            "input_tokens": 410,
            "output_tokens": 95,
            "cost_usd": 0.0003,
        },
        "created_at": "2027-01-04T09:30:00Z",
        "updated_at": "2027-01-04T09:30:04Z",
    },
    "Claim": {
        "text": "The Aldermoor ferry takes 40 minutes to cross the sound.",
        "citations": [
            {
                "source_id": "5d41402abc4b2a76",
                "quote": "The Aldermoor ferry takes 40 minutes to cross the sound.",
                "start": 0,
                "end": 56,
                "section": None,
                "page": None,
            }
        ],
        "checks": ["verbatim"],
    },
    "Input": {"approve": True},
    "Problem": {
        "type": "about:blank",
        "title": "Not Found",
        "status": 404,
        "detail": "There is no such run.",
        "code": "run_not_found",
    },
    "OpenAIError": {
        "error": {
            "message": "temperature: Citewell does not support this option.",
            "type": "invalid_request_error",
            "param": "temperature",
            "code": "invalid_request",
        }
    },
}

_WEBHOOK_OPERATION = {
    "operationId": "receive_run_event",
    "summary": "A run has ended or needs input",
    "description": "Sent to the owner's URL in `CITEWELL_WEBHOOKS`, signed by Standard Webhooks.",
    "security": [],
    "parameters": [
        {"name": f"webhook-{name}", "in": "header", "required": True, "schema": {"type": "string"}}
        for name in ("id", "timestamp", "signature")
    ],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": REF_TEMPLATE.format(model="WebhookEvent")}}},
    },
    "responses": {
        "2XX": {"description": "Accepted."},
        "410": {"description": "The event is dropped without a retry."},
        "default": {"description": "Delivery is retried later."},
    },
}


def configure_openapi(app: FastAPI, has_keys: bool) -> None:
    """Serve Swagger UI and extend the document of `app` with error schemas, examples and the webhook.

    `has_keys` adds the bearer security scheme.
    """
    patch_fastapi(
        app,
        redirect_from_root_to_docs=False,
        swagger_ui_parameters={"persistAuthorization": False, "validatorUrl": None, "tryItOutEnabled": True},
    )
    build_default_document = app.openapi

    @cache
    def build_document() -> dict[str, Any]:
        document = build_default_document()
        schemas = document["components"]["schemas"]
        extra_models = [
            (model, "serialization") for model in (Problem, OpenAIError, WebhookEvent, UploadEvent)
        ]
        _, extra_schemas = models_json_schema(extra_models, ref_template=REF_TEMPLATE)  # type: ignore[arg-type]
        document["components"]["schemas"] = dict(sorted((extra_schemas["$defs"] | schemas).items()))
        for name, example in _SCHEMA_EXAMPLES.items():
            document["components"]["schemas"][name]["examples"] = [example]
        _remove_default_validation_errors(document)
        if has_keys:
            document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            document["security"] = [{"key": []}]
        return document | {"webhooks": {"run_event": {"post": _WEBHOOK_OPERATION}}}

    app.openapi = build_document  # type: ignore[method-assign]


def _remove_default_validation_errors(document: dict[str, Any]) -> None:
    """Remove the 422 schema that FastAPI adds to routes that declare none. The server never sends it."""
    for methods in document["paths"].values():
        for operation in methods.values():
            if "application/json" in operation["responses"].get("422", {}).get("content", {}):
                del operation["responses"]["422"]
    for name in "HTTPValidationError", "ValidationError":
        del document["components"]["schemas"][name]
