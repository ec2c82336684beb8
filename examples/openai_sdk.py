"""Research through OpenAI's SDK. Run research.py first: it makes the collection `examples`."""

import os
import time

from openai import OpenAI

client = OpenAI(
    base_url=os.environ.get("CITEWELL_URL", "http://127.0.0.1:8000") + "/v1",
    api_key=os.environ.get("CITEWELL_KEY", "none"),
)

response = client.responses.create(
    model="o3-deep-research",
    input="How long does the Aldermoor ferry take?",
    tools=[{"type": "file_search", "vector_store_ids": ["examples"]}],  # or {"type": "web_search"}
    background=True,
)
while response.status in ("queued", "in_progress"):
    time.sleep(0.5)
    response = client.responses.retrieve(response.id)
if response.status != "completed":
    raise SystemExit(response.error or response.status)

print(response.output_text)
for citation in response.output[-1].content[0].annotations:
    print(response.output_text[citation.start_index : citation.end_index], citation.url)
