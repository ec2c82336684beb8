"""A minimal FastAPI route, the baseline for polls. Runs in Citewell's environment, on the same server."""

import socket

import uvicorn
from fastapi import FastAPI, Response

app = FastAPI()
BODY = b'{"status": "%s"}' % (b"x" * 500)


@app.get("/status")
async def get_status():
    return Response(BODY, media_type="application/json")


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, server_header=False)).run([listener])
