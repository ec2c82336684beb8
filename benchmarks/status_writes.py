"""Counts the status writes that polling causes, with the throttle disabled and at its default.

Run as `python -m benchmarks.status_writes`.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

from tests.support.fake_services import QUESTION, FakeServices
from tests.support.service import ProcessService, wait_until

RUN_COUNT = 3
# Maps each workload to (polls per run, seconds between polls).
WORKLOADS = {"5 polls a run, 0.5 s apart": (5, 0.5), "100 polls a second for 12 s": (400, RUN_COUNT / 100)}


def count_status_writes(throttle_seconds, poll_count, interval_seconds, should_poll):
    """Return the number of status writes for `RUN_COUNT` runs that stay active for the polling duration.

    `throttle_seconds=None` uses the default. With `should_poll=False`, wait as long but send no poll.
    """
    with FakeServices() as fake_services, TemporaryDirectory() as data_directory:
        settings = (
            {} if throttle_seconds is None else {"status_persistence_throttle_seconds": throttle_seconds}
        )
        release_event = fake_services.llm.block_task("outline")
        with ProcessService(
            data_directory, **fake_services.settings, **settings, log_level="DEBUG"
        ) as service:
            run_ids = [service.start_research(QUESTION) for _ in range(RUN_COUNT)]
            wait_until(lambda: len(fake_services.llm.get_calls("outline")) == RUN_COUNT)

            def poll_run(run_id):
                start_time = time.monotonic()
                for index in range(poll_count):
                    time.sleep(max(0, start_time + index * interval_seconds - time.monotonic()))
                    assert not should_poll or service.get_json(run_id)["status"] == "running"

            with ThreadPoolExecutor(RUN_COUNT) as executor:
                list(executor.map(poll_run, run_ids))
            release_event.set()
            wait_until(
                lambda: (
                    service.execute_sql("SELECT count(*) FROM run_states WHERE status = 'completed'")
                    == [(RUN_COUNT,)]
                )
            )
        assert service.execute_sql("SELECT sum(status_check_count) FROM run_states") == [
            (RUN_COUNT * poll_count * should_poll,)
        ]
        # Count from the log, to include the flush at shutdown.
        return sum("status write" in line for line in service.log)


def main():
    print("| Workload | Throttle | Writes, polled | Writes, unpolled | Caused by polls | Of the baseline |")
    print("|---|---|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        baseline = None
        for throttle_seconds in 0, None:
            polled_writes, unpolled_writes = (
                count_status_writes(throttle_seconds, *workload, polled_writes)
                for polled_writes in (True, False)
            )
            baseline = baseline or polled_writes - unpolled_writes
            label = "default" if throttle_seconds is None else throttle_seconds
            print(
                f"| {name} | {label} | {polled_writes} | {unpolled_writes} | "
                f"{polled_writes - unpolled_writes} | {(polled_writes - unpolled_writes) / baseline:.1%} |"
            )


if __name__ == "__main__":
    main()
