"""Runs a debate on the fictional data room, with the configured LLM or else a scripted fake."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from app.config import load_settings
from app.errors import InvalidInput
from examples.demo import CITEWELL_EXECUTABLE, print_status
from tests.fakes import debate_llm
from tests.fakes.llm import ScriptedLlm
from tests.fakes.server import FakeServer

DATA_ROOM = Path(__file__).with_name("data-room")
THESIS = "Seed-stage software and connected devices for healthcare operations."
SCRIPTED_NOTICE = (
    "No model is set, so the agents are scripted: they copy sentences and vote as they were told. "
    "Set CITEWELL_MODEL for a real debate."
)


def print_transcript(messages: list[dict]) -> None:
    for message in messages:
        if message["role"] != "analyst":
            position = message["content"]
            stage = f"round {message['round']}" if message["round"] else "blind vote"
            changed = ", changed on evidence" if position["changed_because"] else ""
            print(f"{message['agent_name']} ({stage}): {position['vote'] or 'abstains'}{changed}")
            for argument in position["arguments"]:
                print(f"  - {argument['text']}")


def main() -> None:
    try:
        model = load_settings().model
    except InvalidInput as error:
        sys.exit(f"error: {error.message}")
    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory())
        settings = {
            "DATA_DIR": directory,
            "DATABASE_URL": f"sqlite:///{directory}/demo.db",
            "SEARCH_PROVIDERS": "none",
            "EMBEDDING_MODEL": "none",  # The data room is small enough to be read whole.
        }
        if not model:
            fake_server = stack.enter_context(FakeServer(ScriptedLlm(**debate_llm.SCRIPT).routes))
            settings |= {
                "MODEL": "openai:scripted",
                "MODEL_BASE_URL": f"{fake_server.url}/v1",
                "MODEL_CONTEXT_TOKENS": "32000",
            }
        print_status(f"Debating Frostwick, a fictional company, with {model or 'a scripted fake LLM'} ...\n")
        process = subprocess.run(
            [
                CITEWELL_EXECUTABLE,
                "debate",
                "Frostwick",
                "--docs",
                str(DATA_ROOM),
                "--thesis",
                THESIS,
                "--no-web",
                "--json",
            ],
            env=os.environ | {f"CITEWELL_{name}": value for name, value in settings.items()},
            stdout=subprocess.PIPE,
        )
    if not process.stdout:
        sys.exit(process.returncode)
    result = json.loads(process.stdout)
    print_transcript(result["messages"])
    print(f"\n{result['report']}")
    if not model:
        print(SCRIPTED_NOTICE)


if __name__ == "__main__":
    main()
