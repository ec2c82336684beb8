"""Measures runs per minute with one worker and with four, given a slow LLM and four concurrent runs each.

Run as `python -m benchmarks.workers`. Requires the PostgreSQL binaries.
"""

import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from tests.support import postgres
from tests.support.fake_services import QUESTION, FakeServices
from tests.support.service import ProcessService

LLM_DELAY_SECONDS = 1.5
RUNS_PER_WORKER = 4
BATCH_COUNT = 3


def measure_runs_per_minute(server, worker_count):
    with FakeServices(inline=True) as fake_services, TemporaryDirectory() as directory, ExitStack() as stack:
        settings = fake_services.settings | {"database_url": server.create_database()}
        api_service = stack.enter_context(ProcessService(f"{directory}/front", **settings, max_running=0))
        for index in range(worker_count):
            stack.enter_context(
                ProcessService(f"{directory}/{index}", worker=True, **settings, max_running=RUNS_PER_WORKER)
            )

        def complete_runs(run_count):
            for run_id in [api_service.start_research(QUESTION, depth="quick") for _ in range(run_count)]:
                assert api_service.wait_for_run(run_id)["status"] == "completed"

        fake_services.llm.delay = 0.3
        complete_runs(RUNS_PER_WORKER * worker_count)  # Warm up, so that each worker loads its LLM client.
        fake_services.llm.delay = LLM_DELAY_SECONDS
        start_time, run_count = time.monotonic(), RUNS_PER_WORKER * worker_count * BATCH_COUNT
        complete_runs(run_count)
        return 60 * run_count / (time.monotonic() - start_time)


def main():
    with postgres.PostgresServer() as server:
        one_worker_rate, four_worker_rate = (
            measure_runs_per_minute(server, worker_count) for worker_count in (1, 4)
        )
    print(
        f"1 worker: {one_worker_rate:.1f} runs a minute; 4 workers: {four_worker_rate:.1f}; "
        f"ratio {four_worker_rate / one_worker_rate:.2f}"
    )


if __name__ == "__main__":
    main()
