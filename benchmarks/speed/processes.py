"""CPU and memory use of a process tree on Linux, and a network namespace with only loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def _iter_process_tree(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                yield from _iter_process_tree(int(child))


def get_cpu_seconds(pid):
    """Return the user and system time of the process tree at `pid`, including children that have exited."""
    total = 0
    for member in _iter_process_tree(pid):
        with suppress(OSError):
            child_ticks = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()[13:15]
            total += sum(map(int, child_ticks)) / os.sysconf("SC_CLK_TCK")
            total += time.clock_gettime(~member << 3 | 2)  # as clock_getcpuclockid(3), finer than /proc
    return total


def get_peak_megabytes(pid):
    """Return the sum of each process's peak RSS, an upper bound on their combined peak."""
    statuses = (Path(f"/proc/{member}/status").read_text() for member in _iter_process_tree(pid))
    return sum(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses) * 1024 / 1e6


def reset_peak_memory(pid):
    for member in _iter_process_tree(pid):
        Path(f"/proc/{member}/clear_refs").write_text("5")


def is_offline():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def enter_network_namespace():
    """Re-execute this command in a namespace with only loopback, so that no system can reach the network."""
    if not is_offline():
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvp("unshare", ["unshare", "--net", *as_root, sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
