"""Runs `citewell` subprocesses in a working directory.

Its `data` subdirectory is also the default data directory of `start_service` and `start_process`.
"""

import os
import pty
import signal
import subprocess
import termios
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from tests.support.service import CITEWELL_EXECUTABLE, build_environment

FERRY_TEXT = "The Skarn ferry leaves the north pier at nine every morning."
FERRY_QUESTION = "When does the Skarn ferry leave?"


@dataclass
class CommandResult:
    """The exit code and output of a finished command."""

    returncode: int
    stdout: str
    stderr: str

    def get_output(self):
        """Assert that the command succeeded, and return its standard output."""
        assert self.returncode == 0, self.stderr
        return self.stdout

    def get_error_line(self, returncode=2):
        """Assert that the command exited with `returncode` and printed one error line, and return it."""
        assert (self.returncode, self.stdout) == (returncode, ""), self.stderr
        [line] = self.stderr.splitlines()
        assert line.startswith("error: ")
        return line


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=90)
    return CommandResult(process.returncode, stdout, stderr)


class Shell(ExitStack):
    """Starts `program` in `directory`, and kills remaining processes on exit."""

    def __init__(self, directory, program=CITEWELL_EXECUTABLE):
        super().__init__()
        self.directory = directory
        self._program = program

    def write_files(self, files):
        for name, content in files.items():
            path = self.directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def start_command(self, *arguments, env=None, stderr=subprocess.PIPE, **settings):
        base_env = build_environment(**{"data_dir": self.directory / "data"} | settings)
        for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
            base_env.pop(name, None)
        process = subprocess.Popen(
            [self._program, *arguments],
            cwd=self.directory,
            env=base_env | (env or {}),
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            # A shell's background job ignores SIGINT, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def run_command(self, *arguments, **options):
        return wait_for_exit(self.start_command(*arguments, **options))

    def run_on_terminal(self, *arguments, on_output=lambda terminal_output: None, **settings):
        """Run a command with its standard error on a pseudo-terminal.

        `on_output` is called after each read, with all terminal output so far.
        """
        master_fd, slave_fd = pty.openpty()
        termios.tcsetwinsize(slave_fd, (24, 100))
        self.callback(os.close, master_fd)
        process = self.start_command(
            *arguments, env={"TERM": "xterm", "COLUMNS": "100"}, stderr=slave_fd, **settings
        )
        os.close(slave_fd)
        terminal_output = b""
        with suppress(OSError):  # Linux raises OSError once the slave side is closed.
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk
                on_output(terminal_output.decode(errors="replace"))
        result = wait_for_exit(process)
        return CommandResult(result.returncode, result.stdout, terminal_output.decode())
