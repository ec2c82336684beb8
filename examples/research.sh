#!/bin/sh
# Add a document, research it and print the report, with curl and sed.
set -eu
url=${CITEWELL_URL:-http://127.0.0.1:8000}
call() {
    curl --silent --show-error --fail-with-body --header "Authorization: Bearer ${CITEWELL_KEY:-none}" \
        --header 'Content-Type: application/json' "$@"
}

call "$url/v1/collections/examples/documents" --data '{"documents": [{"id": "ferry",
    "title": "The Aldermoor ferry (fictional)", "text": "The Aldermoor ferry takes 40 minutes."}]}' >&2
status=$(call "$url/v1/research" --data \
    '{"question": "How long does the Aldermoor ferry take?", "collections": ["examples"]}')
run=$url/v1/runs/$(printf %s "$status" | sed 's/^{"id":"\([^"]*\)".*/\1/')
while printf %s "$status" | grep -Eq '"status":"(queued|running)"'; do
    status=$(call "$run?wait=60")
done
call "$run/report"
