"""Terminal output and exit codes."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from app.errors import CitewellError, InvalidInput, NotFound

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
_EXIT_CODES = {"bundle_unverified": EXIT_FAILED, "server_unreachable": 3, "run_not_finished": 4}

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def strip_control_characters(text: str) -> str:
    """Remove control characters, so that file names and external messages cannot control the terminal."""
    return _CONTROL_CHARACTER_PATTERN.sub("", text)


def print_stderr(message: str) -> None:
    print(strip_control_characters(message), file=sys.stderr, flush=True)


def print_stdout(text: str) -> None:
    """Print `text` with control characters as JSON escapes, so that JSON output keeps its meaning."""
    write_stdout(
        _CONTROL_CHARACTER_PATTERN.sub(
            lambda match: f"\\u{ord(match[0]):04x}", text.removesuffix("\n")
        ).encode()
        + b"\n"
    )


def write_stdout(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()  # Flush here, where Typer exits silently on a broken pipe.


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with the matching code on `KeyboardInterrupt`, or on a `CitewellError` after printing it."""
    try:
        yield
    except CitewellError as error:
        print_stderr(f"error: {error.message}")
        default_exit_code = EXIT_BAD_INPUT if isinstance(error, InvalidInput | NotFound) else EXIT_FAILED
        sys.exit(_EXIT_CODES.get(error.code, default_exit_code))
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
