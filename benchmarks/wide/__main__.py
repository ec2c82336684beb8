"""Benchmark of each feature through each interface, on a small input and one ten times as large.

Run it with `python -m benchmarks.wide`, on Linux. docs/performance.md describes the method.
"""

import argparse
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from benchmarks.speed import fake_server
from benchmarks.speed.processes import enter_network_namespace
from benchmarks.wide.browser import CHROMIUM_PATH
from benchmarks.wide.features import GROUPS
from benchmarks.wide.meter import Meter
from tests.support import postgres

SCALES = 1, 10


def measure_group(group, scale, fake_services, database_server):
    """Run `group` at `scale` and return its measurements. Use SQLite if `database_server` is None."""
    meter = Meter()
    settings = {"database_url": database_server.create_database()} if database_server else {}
    with tempfile.TemporaryDirectory() as directory:
        group(meter, scale, Path(directory), fake_services, settings)
    return meter.measurements


def format_durations(small, large):
    return f"{small.seconds * 1000:,.0f} → {large.seconds * 1000:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--no-postgres", action="store_true")
    options = parser.parse_args()
    enter_network_namespace()
    if not CHROMIUM_PATH:
        print("chromium is not on PATH, so the browser measurements are skipped.", file=sys.stderr)
    print(
        "| Feature | Interface | SQLite, ms | PostgreSQL, ms | Peak MB | Longest stall, ms |\n"
        + "|---" * 6
        + "|"
    )
    with (
        fake_server.run_fake_server() as fake_services,
        nullcontext() if options.no_postgres else postgres.PostgresServer() as server,
    ):
        for group in map(GROUPS.get, options.only):
            sqlite_results = [measure_group(group, scale, fake_services, None) for scale in SCALES]
            postgres_results = (
                [measure_group(group, scale, fake_services, server) for scale in SCALES] if server else []
            )
            for row in sqlite_results[0]:
                small, large, *postgres_measurements = (
                    measurements[row] for measurements in sqlite_results + postgres_results
                )
                memory = (
                    f"{small.peak_megabytes:.0f} → {large.peak_megabytes:.0f}" if large.peak_megabytes else ""
                )
                stall = f"{large.max_latency * 1000:,.0f}" if large.max_latency else ""
                cells = (
                    *row,
                    format_durations(small, large),
                    format_durations(*postgres_measurements) if postgres_measurements else "",
                    memory,
                    stall,
                )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
