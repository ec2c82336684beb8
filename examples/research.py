"""Add a document, research it, and check each citation against the stored source."""

import os

import httpx

citewell = httpx.Client(
    base_url=os.environ.get("CITEWELL_URL", "http://127.0.0.1:8000"),
    headers={"Authorization": f"Bearer {os.environ.get('CITEWELL_KEY', 'none')}"},
    timeout=90,
    event_hooks={"response": [httpx.Response.raise_for_status]},
)

ferry = {
    "id": "ferry",
    "title": "The Aldermoor ferry (fictional)",
    "text": "The Aldermoor ferry takes 40 minutes.",
}
citewell.post("/v1/collections/examples/documents", json={"documents": [ferry]})

request = {"question": "How long does the Aldermoor ferry take?", "collections": ["examples"]}
run = citewell.post("/v1/research", json=request).headers["Location"]
while citewell.get(run, params={"wait": 60}).json()["status"] in ("queued", "running"):
    pass

result = citewell.get(f"{run}/result").json()
print(result["report"])
for claim in result["claims"]:
    for citation in claim["citations"]:
        source = citewell.get(f"{run}/sources/{citation['source_id']}").json()
        assert source["text"][citation["start"] : citation["end"]] == citation["quote"]
        print(f"Checked against {source['title']}: {citation['quote']}")
