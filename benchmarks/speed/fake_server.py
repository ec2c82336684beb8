"""One process that fakes the LLM, the search provider and the web for every compared system."""

import asyncio
import json
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx
import tiktoken
import uvicorn
from resiliparse.extract.html2text import extract_plain_text
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from benchmarks.speed import completions

DOCS = Path("/usr/share/doc")
MANUALS = "python3.11/html", "postgresql-doc-15/html", "git-doc"
RESULTS_PER_SEARCH = 5
# Tables of contents, indexes and changelogs contain every word, and no search engine would rank them first.
_NON_ARTICLE_PATTERN = re.compile(r"index(-\w+)?\.html|contents|whatsnew|release|search\.html")


def list_page_paths():
    paths = (path for manual in MANUALS for path in sorted((DOCS / manual).rglob("*.html")))
    return [
        str(path.relative_to(DOCS))
        for path in paths
        if not path.is_symlink() and not _NON_ARTICLE_PATTERN.search(str(path))
    ]


class FakeEndpoints:
    def __init__(self, url):
        self.url = url
        self.delay, self.inline = 0, False
        self.prompts, self.returned_pages, self.searches = [], set(), 0
        self.index = sqlite3.connect(":memory:")
        self.index.execute("CREATE VIRTUAL TABLE pages USING fts5(title, text, path UNINDEXED)")
        for path in list_page_paths():
            markup = (DOCS / path).read_text(errors="replace")
            title = re.search(r"<title>(.*?)</title>", markup, re.S)
            text = extract_plain_text(markup, main_content=True, alt_texts=False, list_bullets=False)
            self.index.execute("INSERT INTO pages VALUES (?, ?, ?)", (title and title[1], text, path))

    @cache  # noqa: B019 - there is one instance
    def rank_pages(self, words):
        query = "SELECT title, text, path FROM pages(?) ORDER BY bm25(pages, 5, 1) LIMIT ?"
        return self.index.execute(
            query, (" OR ".join(f'"{word}"' for word in words), RESULTS_PER_SEARCH)
        ).fetchall()

    async def handle_search(self, request):
        query = (await request.json())["query"]
        matches = self.rank_pages(tuple(re.findall(r"[a-z]{3,}", query.lower())))
        self.searches += 1
        self.returned_pages.update(path for _, _, path in matches)
        results = [
            {
                "url": f"{self.url}/pages/{path}",
                "title": title,
                "content": text[:300],
                "score": 1 / rank,
                "raw_content": text if self.inline else None,
            }
            for rank, (title, text, path) in enumerate(matches, 1)
        ]
        return JSONResponse({"query": query, "results": results})

    async def handle_chat(self, request):
        body = await request.json()
        messages = [message["content"] for message in body["messages"]]
        self.prompts.append(prompt := "\n".join(messages))
        is_citewell = request.headers["Authorization"] == "Bearer citewell"
        text = (
            completions.complete_citewell_prompt(*messages)
            if is_citewell
            else completions.complete_peer_prompt(prompt)
        )
        await asyncio.sleep(self.delay)
        prompt_tokens, completion_tokens = len(prompt) // 4, len(text) // 4
        response = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
        response["usage"] = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        }
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "delta": message, "finish_reason": "stop"}
        if not body.get("stream"):
            return JSONResponse(response | {"choices": [choice]})
        # A single chunk costs the client the least CPU.
        events = [f"data: {json.dumps(response | {'choices': [choice]})}\n\n", "data: [DONE]\n\n"]
        return StreamingResponse(iter(events), media_type="text/event-stream")

    async def serve_page(self, request):
        return HTMLResponse((DOCS / request.path_params["path"]).read_bytes())

    async def serve_small_page(self, request):
        number = request.path_params["number"]
        return HTMLResponse(f"<h1>Note {number}</h1><p>The fictional ferry {number} leaves at noon.</p>")

    async def reset_state(self, request):
        vars(self).update(await request.json(), prompts=[], returned_pages=set(), searches=0)
        return Response()

    async def get_counts(self, _):
        encoding = tiktoken.get_encoding("o200k_base")
        tokens = sum(len(encoding.encode_ordinary(prompt)) for prompt in self.prompts)
        pages = len(self.returned_pages)
        return JSONResponse(
            {"calls": len(self.prompts), "tokens": tokens, "searches": self.searches, "pages": pages}
        )


class FakeServerClient:
    def __init__(self, url):
        self.url = url
        self._http = httpx.Client(base_url=url, timeout=120, trust_env=False)

    def reset_state(self, *, inline, delay=0):
        """Set the page mode and the LLM's `delay` in seconds, and reset the counters."""
        self._http.post("/set-up", json={"inline": inline, "delay": delay}).raise_for_status()

    def get_counts(self):
        return self._http.get("/counts").raise_for_status().json()

    @property
    def settings(self):
        """Citewell's settings: only the URLs and keys of the fake services."""
        return {
            "model": "openai:gpt-5.4-mini",
            "model_base_url": f"{self.url}/v1",
            "model_api_key": "citewell",
            "search_providers": "tavily",
            "tavily_base_url": self.url,
            "tavily_api_key": "tvly-fake",
            "fetch_allow_hosts": "127.0.0.1",
        }


@contextmanager
def run_fake_server():
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield FakeServerClient(process.stdout.readline().strip())
        finally:
            process.kill()


def main():
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    endpoints = FakeEndpoints(f"http://127.0.0.1:{listener.getsockname()[1]}")
    routes = [
        Route("/search", endpoints.handle_search, methods=["POST"]),
        Route("/v1/chat/completions", endpoints.handle_chat, methods=["POST"]),
        Route("/pages/{path:path}", endpoints.serve_page),
        Route("/notes/{number}", endpoints.serve_small_page),
        Route("/set-up", endpoints.reset_state, methods=["POST"]),
        Route("/counts", endpoints.get_counts),
    ]
    print(endpoints.url, flush=True)
    config = uvicorn.Config(Starlette(routes=routes), log_level="warning", timeout_keep_alive=60)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
