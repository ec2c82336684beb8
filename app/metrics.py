"""The Prometheus metrics that `/metrics` exposes."""

from prometheus_client import CollectorRegistry, Counter, Gauge

REGISTRY = CollectorRegistry()

STATUS_WRITES = Counter(
    "citewell_status_writes",
    "Writes of a run's status row, by cause.",
    ["cause"],
    registry=REGISTRY,
)
TOKEN_ESTIMATIONS = Counter("citewell_token_estimations", "Token count cache misses.", registry=REGISTRY)
TOKEN_COUNT_HITS = Counter(
    "citewell_token_count_hits",
    "Token count cache hits, by layer.",
    ["layer"],
    registry=REGISTRY,
)
RUNS_ENDED = Counter(
    "citewell_runs",
    "Runs that failed or completed in this process, by outcome.",
    ["kind", "outcome"],
    registry=REGISTRY,
)
RUNS_RUNNING = Gauge("citewell_runs_running", "Active runs in this process.", registry=REGISTRY)
RUNS_QUEUED = Gauge("citewell_runs_queued", "Queued runs, across all processes.", registry=REGISTRY)
PROVIDER_CALLS = Counter(
    "citewell_provider_calls", "Successful LLM calls and searches.", ["provider"], registry=REGISTRY
)
CALL_FAILURES = Counter(
    "citewell_call_failures", "Failed attempts of external calls.", ["code"], registry=REGISTRY
)
CACHE_LOOKUPS = Counter(
    "citewell_cache_lookups", "Lookups in the shared cache.", ["result"], registry=REGISTRY
)
LLM_TOKENS = Counter(
    "citewell_model_tokens", "Tokens billed by the LLM provider.", ["direction"], registry=REGISTRY
)
COST_USD = Counter(
    "citewell_cost_usd", "Cost of LLM calls in USD, where the price is known.", registry=REGISTRY
)

# Initialize the labels, so that a scraper sees zero instead of a missing series.
for cause in ("created", "transition", "terminal", "progress", "poll", "flush"):
    STATUS_WRITES.labels(cause)
for layer in ("memory", "table"):
    TOKEN_COUNT_HITS.labels(layer)


def record_llm_call(provider: str, input_tokens: int, output_tokens: int, cost_usd: float) -> None:
    PROVIDER_CALLS.labels(provider).inc()
    LLM_TOKENS.labels("input").inc(input_tokens)
    LLM_TOKENS.labels("output").inc(output_tokens)
    COST_USD.inc(cost_usd)
