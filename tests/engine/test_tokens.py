"""Token counts: cache keys, the `token_counts` table, and the estimate that is used without tiktoken."""

from hashlib import sha256
from pydoc_data.topics import topics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.evidence.passage import Passage
from app.evidence.selection.context_packing import pack_passages
from app.providers.llm.tokenizer import estimate_tokens, get_encoding
from tests.support.fake_services import PAGES, QUESTION
from tests.support.service import serialize_stable_fields, wait_until

MISSES_METRIC = "citewell_token_estimations_total"
TABLE_HITS_METRIC = 'citewell_token_count_hits_total{layer="table"}'
DOCUMENT_TEXT = "The Aldermoor tidal plant turns 12 turbines."


def list_stored_keys(service):
    return [key for (key,) in service.execute_sql("SELECT key FROM token_counts ORDER BY stored_order")]


def build_expected_key(text, provider, model):
    return f"{sha256(text.encode()).hexdigest()[:32]}:{len(text)}:{provider}:{model}"


def count_research_misses(service, *args, **fields):
    """Run one research request and return the number of token count cache misses that it caused."""
    initial_misses = service.get_metric(MISSES_METRIC)
    service.run_research(*args, **fields)
    return service.get_metric(MISSES_METRIC) - initial_misses


def test_changed_text_or_llm_is_a_cache_miss(start_service, fake_services, tiktoken_vocabularies, caplog):
    caplog.set_level("DEBUG", "app")
    service = start_service(**fake_services.llm_settings)
    service.add_documents("notes", {"Note": DOCUMENT_TEXT})
    assert [count_research_misses(service, QUESTION, collections=["notes"]) for _ in range(2)] == [1, 0]
    assert list_stored_keys(service) == [build_expected_key(DOCUMENT_TEXT, "openai", "scripted")]
    assert sum("token estimation: miss" in message for message in caplog.messages) == 1
    assert any("token estimation: hit" in message for message in caplog.messages)

    service.add_documents("notes", {"Note": DOCUMENT_TEXT + " They are new."})
    assert count_research_misses(service, QUESTION, collections=["notes"]) == 1
    service.stop()

    other_service = start_service(**fake_services.llm_settings | {"model": "openai:gpt-4o"})
    assert count_research_misses(other_service, QUESTION, collections=["notes"]) == 1
    assert other_service.execute_sql(
        "SELECT tokens, schema_version FROM token_counts WHERE key LIKE '%:gpt-4o'"
    ) == [(len(get_encoding("o200k_base").encode_ordinary(DOCUMENT_TEXT + " They are new.")), 1)]


def test_count_with_another_schema_version_is_a_cache_miss(start_service, fake_services):
    service = start_service(**fake_services.llm_settings)
    service.add_documents("notes", {"Note": DOCUMENT_TEXT})
    service.run_research(QUESTION, collections=["notes"])
    service.stop()
    service.execute_sql("UPDATE token_counts SET schema_version = 0")

    assert (
        count_research_misses(start_service(**fake_services.llm_settings), QUESTION, collections=["notes"])
        == 1
    )


def test_the_51st_count_of_a_source_evicts_the_oldest(start_service, fake_services):
    service = start_service(**fake_services.settings)
    fake_services.llm.script["plan"] = lambda call: {
        "brief": "",
        "angles": [{"question": call.get_json_value("Question"), "query": ""}],
    }
    words = [f"{consonant}{vowel}quist" for consonant in "bcdfghjklm" for vowel in "aeiouy"][:51]
    # A quick run reads only the matching passages of a fetched page, and a small collection whole.
    body = "".join(f"<h2>Entry</h2><p>Sheep were counted by {word} on the hill.</p>" for word in words)
    fake_services.set_page_response("Ledger", f"<title>Ledger</title><main>{body}</main>")
    urls = [fake_services.get_page_url("Ledger")]

    for word in words[:50]:
        assert count_research_misses(service, word, urls=urls, max_words=50, depth="quick") == 1
    initial_keys = list_stored_keys(service)
    service.run_research(words[50], urls=urls, max_words=50, depth="quick")

    assert len(initial_keys) == 50
    assert list_stored_keys(service)[:-1] == initial_keys[1:]
    assert list_stored_keys(service)[-1] not in initial_keys


def test_a_run_counts_at_most_50_texts_of_a_source_so_a_repeat_never_misses(start_service, fake_services):
    service = start_service(**fake_services.llm_settings)
    service.add_documents("notes", {"Reference": topics["specialnames"] + topics["types"]})
    question = "What does an object's method return when it is called on a class or an instance?"
    assert count_research_misses(service, question, collections=["notes"], max_words=5000) == 50
    assert len(fake_services.llm.get_calls("analysis")[0].passages) > 50
    service.stop()

    assert (
        count_research_misses(
            start_service(**fake_services.llm_settings), question, collections=["notes"], max_words=5000
        )
        == 0
    )


def test_no_tokens_are_counted_without_an_llm(offline_service):
    offline_service.add_documents("notes", PAGES)

    assert count_research_misses(offline_service, QUESTION, collections=["notes"]) == 0


def test_counts_survive_kill_9_and_a_run_without_them_resumes(start_process, fake_services):
    def kill_and_recover_run(service, clear_table):
        release_event, previous_call_count = (
            fake_services.llm.block_task("support"),
            len(fake_services.llm.get_calls("support")),
        )
        run_url = service.start_research(QUESTION, collections=["notes"], depth="quick")
        wait_until(lambda: len(fake_services.llm.get_calls("support")) > previous_call_count)
        service.kill()
        release_event.set()
        if clear_table:
            service.execute_sql("DELETE FROM token_counts")
        service = start_process(**fake_services.llm_settings)
        return service, service.get_result(run_url)

    service = start_process(**fake_services.llm_settings)
    service.add_documents("notes", PAGES)
    service, warm_result = kill_and_recover_run(service, clear_table=False)
    stored_count = len(list_stored_keys(service))
    assert (service.get_metric(MISSES_METRIC), service.get_metric(TABLE_HITS_METRIC)) == (0, stored_count)
    assert stored_count > 0

    service, cold_result = kill_and_recover_run(service, clear_table=True)
    assert (service.get_metric(MISSES_METRIC), service.get_metric(TABLE_HITS_METRIC)) == (stored_count, 0)
    assert serialize_stable_fields(cold_result) == serialize_stable_fields(warm_result)


@pytest.mark.parametrize("variable", ["TIKTOKEN_CACHE_DIR", "PYTHONPATH"], ids=["vocabulary", "tiktoken"])
def test_run_started_without_tiktoken_stores_estimates_after_recovery(
    start_process, start_service, fake_services, tmp_path, variable
):
    (tmp_path / "tiktoken.py").write_text("raise ImportError")
    service = start_process(env={variable: str(tmp_path)}, **fake_services.llm_settings)
    service.add_documents("notes", {"Note": DOCUMENT_TEXT})
    release_event = fake_services.llm.block_task("plan")
    run_url = service.start_research(QUESTION, collections=["notes"])
    service.kill()
    release_event.set()

    service = start_service(**fake_services.llm_settings)
    service.get_result(run_url)

    assert service.execute_sql("SELECT key, tokens FROM token_counts") == [
        (build_expected_key(DOCUMENT_TEXT, "estimate", "scripted"), estimate_tokens(DOCUMENT_TEXT))
    ]


def test_one_encoding_object_is_reused(tiktoken_vocabularies):
    encoding = get_encoding("cl100k_base")
    hit_count = get_encoding.cache_info().hits

    assert get_encoding("cl100k_base") is encoding
    assert (get_encoding.cache_info().hits, get_encoding.cache_info().maxsize) == (hit_count + 1, 32)


@pytest.mark.parametrize(
    "text",
    [
        *(topics[name] for name in ("try", "formatstrings", "operator-summary")),
        "潮汐发电站利用海堤后面蓄积的海水推动十二台涡轮机，于二〇二一年开始向全岛供电。",
        "潮力発電所は防潮堤の内側にためた海水で十二基のタービンを回し、島に電気を送っています。",
        "Das Gezeitenkraftwerk deckt 60 % des Strombedarfs und kostete 1,2 Mio. €.",
        "| 2021 | 1,204,551 | 17.5% | $3.20 |",
    ],
    ids=lambda text: text[:10],
)
def test_token_estimate_is_an_upper_bound(tiktoken_vocabularies, text):
    for name in "cl100k_base", "o200k_base":
        assert estimate_tokens(text) >= len(get_encoding(name).encode_ordinary(text))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 60), max_size=30), st.integers(0, 200))
def test_packing_fits_and_drops_only_by_rank(sizes, token_budget):
    ranked_passages = [Passage("source", rank, rank + size, "x" * size) for rank, size in enumerate(sizes)]
    candidates = [passage for passage in ranked_passages if len(passage.text) <= token_budget]

    packed_passages = pack_passages(ranked_passages, lambda passage: len(passage.text), token_budget)

    assert packed_passages == candidates[: len(packed_passages)]
    assert sum(len(passage.text) for passage in packed_passages) <= token_budget
    assert (
        packed_passages == candidates
        or sum(len(passage.text) for passage in candidates[: len(packed_passages) + 1]) > token_budget
    )
