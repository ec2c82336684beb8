"""Compares Citewell with its peers. docs/performance.md gives the method.

Run as `python -m benchmarks.speed`, on Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles

from benchmarks.speed import fake_server, polls, systems
from benchmarks.speed.processes import (
    enter_network_namespace,
    get_cpu_seconds,
    get_peak_megabytes,
    is_offline,
)
from benchmarks.speed.questions import MEASURED_QUESTIONS, WARM_UP_QUESTIONS

POLL_COUNT, REPEATS = 10_000, 5
LIVE_RUNS, POLLS_PER_SECOND, LIVE_LLM_DELAY_SECONDS = 200, 500, 5


def print_row(measure, citewell_value, peer_value, ratio, target, is_met):
    cells = measure, citewell_value, peer_value, ratio, target, "yes" if is_met else "no"
    print(f"| {' | '.join(cells)} |", flush=True)


def measure_run(system, fake, question, inline):
    fake.reset_state(inline=inline)
    before = get_cpu_seconds(system.pid)
    ((report, sources),) = system.research_questions([question])
    cpu = get_cpu_seconds(system.pid) - before
    return fake.get_counts() | {"cpu": cpu, "words": len(report.split()), "sources": sources}


class Comparison:
    def __init__(self, directory, fake):
        self.directory, self.fake = directory, fake
        self.footnotes = []

    def start_citewell(self):
        return systems.run_citewell(self.directory / "citewell", **self.fake.settings)

    def measure_fetched(self):
        self._compare_runs("gpt-researcher", "fetched", {"cpu": 5})

    def measure_inline(self):
        self._compare_runs("foundry-mcp", "inline", {"cpu": 2, "tokens": 3})

    def _compare_runs(self, name, page_mode, targets):
        """Alternate the two systems on each question, so that changes in machine load affect both."""
        with self.start_citewell() as citewell, systems.run_peer(self.directory / name, self.fake) as peer:
            pairs = [
                [
                    measure_run(system, self.fake, question, page_mode == "inline")
                    for system in (citewell, peer)
                ]
                for question in WARM_UP_QUESTIONS + MEASURED_QUESTIONS
            ][len(WARM_UP_QUESTIONS) :]
        citewell_medians, peer_medians = (
            {key: median(run[key] for run in runs) for key in runs[0]} for runs in zip(*pairs, strict=True)
        )
        for key, divisor in targets.items():
            ratio = median(citewell_run[key] / peer_run[key] for citewell_run, peer_run in pairs)
            measure, format_value = {
                "cpu": (f"CPU for a run, pages {page_mode}", lambda value: f"{value * 1000:.0f} ms"),
                "tokens": ("Prompt tokens for a run", "{:,.0f}".format),
            }[key]
            peer_value = f"{format_value(peer_medians[key])} ({name})"
            print_row(
                measure,
                format_value(citewell_medians[key]),
                peer_value,
                f"{ratio:.2f}",
                f"1/{divisor}",
                ratio <= 1 / divisor,
            )
        self.footnotes += [
            f"Median run of {system_name}, pages {page_mode}: "
            f"{run['searches']:g} searches, {run['pages']:g} pages found, "
            f"{run['sources']:g} read, {run['calls']:g} model calls, {run['tokens']:,.0f} prompt tokens, "
            f"{run['words']:,.0f} words with its source list."
            for system_name, run in (("Citewell", citewell_medians), (name, peer_medians))
        ]

    def measure_at_once(self):
        def time_operation(system, number):
            start = time.monotonic()
            # the suffix defeats caches
            system.research_questions([f"{question} ({number})" for question in MEASURED_QUESTIONS])
            return time.monotonic() - start

        def measure_wall_time(system_context):
            with system_context as system:
                self.fake.reset_state(inline=True)
                system.research_questions(WARM_UP_QUESTIONS)
                self.fake.reset_state(inline=True, delay=0.5)
                return median(time_operation(system, number) for number in range(3))

        citewell_seconds, peer_seconds = (
            measure_wall_time(self.start_citewell()),
            measure_wall_time(systems.run_peer(self.directory / "foundry-mcp", self.fake)),
        )
        measure = f"Wall time of {len(MEASURED_QUESTIONS)} concurrent runs, 500 ms LLM"
        peer_value, ratio = f"{peer_seconds:.1f} s (foundry-mcp)", citewell_seconds / peer_seconds
        print_row(measure, f"{citewell_seconds:.1f} s", peer_value, f"{ratio:.2f}", "1/3", ratio <= 1 / 3)

    def measure_polls(self):
        def measure_poll_rate(pid, url, path):
            before = get_cpu_seconds(pid)
            polls.poll_at_max_rate(url, path, POLL_COUNT)
            return POLL_COUNT / (get_cpu_seconds(pid) - before)

        environment = self.directory / "citewell"
        with (
            systems.run_citewell(environment, fetch_allow_hosts="127.0.0.1") as citewell,
            systems.run_script(environment, "bare_route.py") as baseline_server,
        ):
            targets = {0: (baseline_server.pid, baseline_server.stdout.readline().strip(), "/status")}
            targets |= {
                count: (citewell.pid, citewell.url, self._create_run_with_sources(citewell, count))
                for count in (20, 2000)
            }
            rounds = [
                {count: measure_poll_rate(*target) for count, target in targets.items()}
                for _ in range(REPEATS)
            ]
        rates = {count: median(round_rates[count] for round_rates in rounds) for count in targets}
        for count in 20, 2000:
            ratio = median(round_rates[count] / round_rates[0] for round_rates in rounds)
            measure, peer = f"Status polls per CPU-second, {count:,} sources", f"{rates[0]:,.0f} (bare route)"
            print_row(measure, f"{rates[count]:,.0f}", peer, f"{ratio:.2f}", "0.6 or more", ratio >= 0.6)

    def _create_run_with_sources(self, service, source_count):
        """A run accepts at most 500 URLs, so chain follow-ups, which inherit their parent's sources."""
        urls, status = [f"{self.fake.url}/notes/{number}" for number in range(source_count)], {}
        for offset in range(0, source_count, 500):
            fields = {"urls": urls[offset : offset + 500], "follow_up_of": status.get("id")}
            status = service.wait_for_run(
                run := service.start_research("When does the ferry leave?", **fields)
            )
        assert status["progress"]["sources"] == source_count, status
        return run

    def measure_live(self):
        """Start all runs at once, and poll them from when the last is accepted until all have finished."""
        questions = [
            f"{MEASURED_QUESTIONS[number % len(MEASURED_QUESTIONS)]} ({number})"
            for number in range(LIVE_RUNS)
        ]
        for page_mode in "inline", "fetched":
            with self.start_citewell() as citewell, ThreadPoolExecutor(1) as pool:
                self.fake.reset_state(inline=page_mode == "inline")
                citewell.research_questions(WARM_UP_QUESTIONS)
                self.fake.reset_state(inline=page_mode == "inline", delay=LIVE_LLM_DELAY_SECONDS)
                runs = [citewell.start_research(question) for question in questions]
                completion = pool.submit(list, (citewell.wait_for_completion(run) for run in runs))
                seconds = polls.poll_at_fixed_rate(citewell.url, runs, POLLS_PER_SECOND, completion.done)
                completion.result()
                p99, megabytes = quantiles(seconds, n=100)[98] * 1000, get_peak_megabytes(citewell.pid)
            measure = f"{LIVE_RUNS} active runs, pages {page_mode}, {POLLS_PER_SECOND} polls a second"
            print_row(f"{measure}: poll p99", f"{p99:.0f} ms", "", "", "50 ms", p99 < 50)
            print_row("The same: peak memory", f"{megabytes:.0f} MB", "", "", "500 MB", megabytes < 500)
            self.footnotes.append(
                f"{measure}: {len(seconds):,} polls, median {median(seconds) * 1000:.1f} ms, "
                f"slowest {max(seconds) * 1000:.0f} ms."
            )

    def measure_start(self):
        def time_first_response():
            started = time.monotonic()
            with self.start_citewell() as citewell:
                citewell.get_json("/v1/runs")
                return time.monotonic() - started

        def time_help():
            started = time.monotonic()
            subprocess.run(
                [self.directory / "citewell/bin/citewell", "--help"], check=True, capture_output=True
            )
            return time.monotonic() - started

        for measure, time_operation, target in (
            ("Start to first response, new data directory", time_first_response, 1.5),
            ("`citewell --help`", time_help, 0.3),
        ):
            seconds = median(time_operation() for _ in range(REPEATS))
            print_row(measure, f"{seconds:.2f} s", "", "", f"{target} s", seconds <= target)

    def measure_size(self):
        citewell_mb, *peer_sizes = (
            systems.get_installed_megabytes(self.directory / n) for n in ("citewell", *systems.PACKAGES)
        )
        peer_value = "; ".join(
            f"{mb:,.0f} MB ({name})" for name, mb in zip(systems.PACKAGES, peer_sizes, strict=True)
        )
        print_row(
            "Installed size, without extras or bytecode",
            f"{citewell_mb:.0f} MB",
            peer_value,
            "",
            "250 MB",
            citewell_mb <= 250,
        )


def main():
    parts = ["fetched", "inline", "at_once", "polls", "live", "start", "size"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--peers-python", default="3.12", help="the Python that the peers run on")
    parser.add_argument("--environments", type=Path, default=Path(tempfile.gettempdir(), "citewell-peers"))
    options = parser.parse_args()
    if "TIKTOKEN_CACHE_DIR" not in os.environ:
        sys.exit("Set TIKTOKEN_CACHE_DIR to a directory that contains tiktoken's o200k_base and cl100k_base.")
    if not is_offline():
        options.environments.mkdir(exist_ok=True)
        systems.install_systems(options.environments, options.peers_python)
    enter_network_namespace()
    with fake_server.run_fake_server() as fake:
        comparison = Comparison(options.environments.absolute(), fake)
        print("| Measure | Citewell | Compared with | Ratio | Target | Met |\n|---|---|---|---|---|---|")
        for part in options.only:
            getattr(comparison, f"measure_{part}")()
    print("", *comparison.footnotes, sep="\n")


if __name__ == "__main__":
    main()
