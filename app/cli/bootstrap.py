"""Startup for commands that need settings: loads them, configures logging and runs the event loop."""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from dotenv import dotenv_values
lazy import uvloop

from app.cli.output import exit_on_error, print_stderr
from app.config import ENV_PREFIX, Settings, load_settings
from app.logging_config import LogFormatter

SERVER_KEY_VARIABLE = f"{ENV_PREFIX}SERVER_KEY"


def run_command(command: Callable[[Settings], Coroutine[Any, Any, None]], serving: bool = False) -> None:
    """Run `command` with the loaded settings. By default, INFO is logged only if `serving` is set."""
    with exit_on_error():
        settings = load_settings()
        handler = logging.StreamHandler()
        handler.setFormatter(LogFormatter(settings.log_format == "json", settings.list_secrets()))
        logging.basicConfig(handlers=[handler])
        logging.captureWarnings(True)  # For example, an LLM client's warning that its model is deprecated.
        if serving or settings.log_level != "INFO":
            logging.getLogger("app").setLevel(settings.log_level)
        _print_settings_warnings(settings)
        _tune_interpreter()
        with asyncio.Runner(loop_factory=_create_event_loop) as runner:
            runner.run(command(settings))


def _tune_interpreter() -> None:
    # A run allocates many short-lived objects and few cycles, so the default threshold collects too often. A
    # higher threshold would make each collection long enough to delay a poll.
    gc.set_threshold(10_000, 4, 25)
    # The event loop reacquires the GIL from a busy thread several times per request.
    sys.setswitchinterval(0.0005)


def _create_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()

    return uvloop.new_event_loop()


def read_environment() -> dict[str, str | None]:
    """Return the variables of `.env`, overridden by those of the process."""
    return {**dotenv_values(".env", encoding="utf-8-sig"), **os.environ}


def _print_settings_warnings(settings: Settings) -> None:
    """Warn about unknown `CITEWELL_` variables, and about an LLM API key that is set without a model."""
    known_variables = {SERVER_KEY_VARIABLE, *(ENV_PREFIX + name.upper() for name in Settings.model_fields)}
    for name in sorted(read_environment()):
        if name.upper().startswith(ENV_PREFIX) and name.upper() not in known_variables:
            print_stderr(f"note: {name} is not a setting, and is ignored.")
    if not settings.model:
        for provider in "openai", "anthropic", "google":
            if getattr(settings, f"{provider}_api_key"):
                print_stderr(f"note: the API key is unused. To use it, set {ENV_PREFIX}MODEL={provider}:NAME")
                break
