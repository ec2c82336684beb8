#!/bin/sh
# Checks a running Citewell from end to end, with only curl and sed. Copy it into your own CI.
#   CITEWELL_URL=http://127.0.0.1:8000 CITEWELL_KEY=secret sh smoke.sh
set -eu
url=${CITEWELL_URL:-http://127.0.0.1:8000}
collection=smoke-$$

call() {
    path=$1
    shift
    # The key goes through standard input, so that it is in no process list.
    printf 'Authorization: Bearer %s\n' "${CITEWELL_KEY:-none}" |
        curl --silent --show-error --fail-with-body --header @- --header 'Content-Type: application/json' \
            "$@" "$url$path"
}

call /readyz --retry 30 --retry-delay 1 --retry-connrefused >/dev/null
call "/v1/collections/$collection/documents" --data \
    '{"documents": [{"title": "Ferry (fictional)", "text": "The Aldermoor ferry takes 40 minutes."}]}' >/dev/null
trap 'call "/v1/collections/$collection" --request DELETE' EXIT
started=$(call /v1/research --data \
    "{\"question\": \"How long does the Aldermoor ferry take?\", \"collections\": [\"$collection\"]}")
run=/v1/runs/$(printf %s "$started" | sed 's/^{"id":"\([^"]*\)".*/\1/')

while status=$(call "$run?wait=60"); do
    case $status in
        *'"status":"completed"'*) break ;;
        *'"status":"queued"'* | *'"status":"running"'*) ;;
        *) echo "The run did not complete: $status" >&2 && exit 1 ;;
    esac
done
report=$(call "$run/report")
call "$run" --request DELETE
case $report in
    *'40 minutes'*'[1]'*) echo "Citewell at $url gave a cited answer." ;;
    *) echo "The report lacks the answer: $report" >&2 && exit 1 ;;
esac
