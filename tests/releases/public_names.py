"""Lists the names that programs depend on, as a running Citewell reports them."""

import re
import subprocess

from tests.support.service import CITEWELL_EXECUTABLE

LIST_TOOLS_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def list_public_names(service):
    """Return a string for each route, operation ID, parameter, field, enum value, tool, command and flag."""
    return sorted({*_iter_openapi_names(service), *_iter_mcp_names(service), *_iter_cli_names()})


def _iter_schema_names(prefix, schema):
    yield prefix
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{prefix} = {value}"
    for name, field_schema in schema.get("properties", {}).items():
        yield from _iter_schema_names(f"{prefix}.{name}", field_schema)
    for nested in [*schema.get("anyOf", []), *schema.get("oneOf", []), schema.get("items")]:
        if nested:
            yield from _iter_schema_names(prefix, nested)


def _iter_openapi_names(service):
    document = service.get_json("/openapi.json")
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield f"{route} operationId {operation['operationId']}"
            for parameter in operation.get("parameters", []):
                yield from _iter_schema_names(f"{route} {parameter['name']}", parameter["schema"])
    for name, schema in document["components"]["schemas"].items():
        yield from _iter_schema_names(f"schema {name}", schema)


def _iter_mcp_names(service):
    headers = {"Accept": "application/json, text/event-stream"}
    response = service.http.post("/mcp", json=LIST_TOOLS_REQUEST, headers=headers).raise_for_status()
    for tool in response.json()["result"]["tools"]:
        yield from _iter_schema_names(f"tool {tool['name']}", tool["inputSchema"])


def _iter_cli_names(*command):
    help_text = subprocess.check_output([CITEWELL_EXECUTABLE, *command, "--help"], text=True)
    options, _, subcommands = help_text.partition("\nCommands:\n")
    prefix = " ".join(["command citewell", *command])
    yield prefix
    for declaration in re.findall(r"^  (-\S.*?)(?:  |$)", options, re.MULTILINE):
        for flag in re.findall(r"(?<!\S)--?[\w-]+", declaration):
            yield f"{prefix} {flag}"
    for subcommand in re.findall(r"^  (\w[\w-]*)", subcommands.partition("\n\n")[0], re.MULTILINE):
        yield from _iter_cli_names(*command, subcommand)
