"""Removes generated URLs from requests, because the server would fetch them."""

import schemathesis

URL_FIELDS = {"urls", "website", "url"}


def remove_url_fields(value):
    if isinstance(value, dict):
        return {name: remove_url_fields(item) for name, item in value.items() if name not in URL_FIELDS}
    return [remove_url_fields(item) for item in value] if isinstance(value, list) else value


@schemathesis.hook
def before_load_schema(_context, document):
    """Remove `URL_FIELDS` from the request schemas.

    Otherwise a body whose only invalid field is a URL would still be expected to fail after its removal.
    """
    for name in "ResearchRequest", "DebateRequest", "NewDocument":
        schema = document["components"]["schemas"][name]
        schema["properties"] = remove_url_fields(schema["properties"])


@schemathesis.hook
def before_call(_context, case, _options):
    if (body := remove_url_fields(case.body)) != case.body:
        case.body = body
