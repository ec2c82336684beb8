"""Drives a peer: reads a JSON line of questions, researches them concurrently, and writes the results."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

FAKE_SERVER_URL = sys.argv[1]


def serve_questions(run_research):
    """`run_research` takes a question and returns the report and the number of sources read."""
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # redirect the peer's own output to stderr
    for line in sys.stdin:
        questions = json.loads(line)
        with ThreadPoolExecutor(len(questions)) as pool:
            print(json.dumps(list(pool.map(run_research, questions))), file=output, flush=True)
