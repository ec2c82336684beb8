"""Tests that the passage that answers a question ranks above those that only match its terms.

The island and its companies are fictional. Each distractor matches the question's terms at least as well as
the answer does, and precedes it in the source.
"""

import pytest

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.evidence.retrieval.pipeline import rank_passages
from app.evidence.retrieval.query_analysis import rewrite_follow_up, select_word_bigrams, split_query
from app.evidence.selection.quotes import select_quotes

FILLER_TEXT = "".join(
    f"## Walk {n}\n\nPath {n} leads over the moor to a cairn with a fine outlook.\n\n" for n in range(30)
)


def get_quote_texts(question, sections, max_words=1200, other_texts=()):
    text = FILLER_TEXT + "".join(f"## {heading}\n\n{body}\n\n" for heading, body in sections.items())
    index = FtsIndex()
    index.add_sources([SourceText("guide", "Island guide", text), *other_texts])
    rankings = {query: rank_passages(query, [index], 20) for query in [question, *split_query(question)]}
    return [quote.passage.text for quote in select_quotes(rankings, max_words, 20)]


@pytest.mark.parametrize(
    ("question", "distractor", "answer"),
    [
        (
            "How long does the ferry take?",
            "The ferry will take long vehicles, and the ferry can take 12 cars.",
            "In calm weather the ferry takes about forty minutes from quay to quay.",
        ),
        (
            "When was the lighthouse opened?",
            "The lighthouse was opened by the keeper, who opened the lighthouse daily.",
            "After much delay the lighthouse finally opened in 1887, to general relief.",
        ),
        (
            "Why is the causeway closed?",
            "The causeway is closed, and signs on the causeway say that it is closed.",
            "The causeway is closed because storms have loosened many of its stones.",
        ),
        (
            "What is a bothy?",
            "Each bothy has a stove, and a bothy may be left open for the next bothy guest.",
            "A plain stone hut where any walker may sleep without paying is called a bothy.",
        ),
        (
            "What is a cairn warden?",
            "Each cairn warden is a volunteer at heart, and no cairn warden is ever paid.",
            "A cairn warden is a walker who looks after one hill and reports on its paths.",
        ),
        (
            "What is the ILB?",
            "Call the ILB by radio, and wait for the ILB on the beach below the chapel.",
            "The Inshore Lifeboat (ILB) rescues swimmers and small craft near the beach.",
        ),
        (
            "How do I measure how long a crossing takes?",
            "A crossing takes forty minutes by any measure, which is long.",
            "To measure a crossing, take the watch from the wheelhouse and start it at the quay.",
        ),
        (
            "What is salvage value?",
            "The salvage value of the old ferry came to 900 crowns at the auction.",
            "Salvage value is the sum that a wreck fetches once it is broken up.",
        ),
        (
            "Who sells the wool?",
            "The wool is grey, and the wool is warm.",
            "The wool is sold by the two sisters at the mill.",
        ),
        (
            "How do I reset the beacon?",
            "The beacon is reset by any storm, and blinks until the next morning.",
            "The beacon is reset from the keeper's desk:\n\n```\nlamp --again\n```",
        ),
        (
            "How do I change the time zone of the clock?",
            "The clock tower stands in the harbour zone, and bells mark the time.",
            "The small dial behind the clock will change its timezone by an hour.",
        ),
        (
            "What is a tide stone?",
            "Each tide stone stands by a path, and one tide stone may hide the next tide stone.",
            "The term tide stone refers to any rock that shows how high the water came.",
        ),
        ("如何查看潮汐？", "潮汐由巡视员每天查看，潮汐很高。", "在码头，你可以查看今天和明天的潮汐。"),
    ],
)
def test_answer_ranks_above_distractor(question, distractor, answer):
    assert get_quote_texts(question, {"North": distractor, "South": answer})[0] == answer


def test_low_word_limit_keeps_sentence_with_expected_answer_type():
    answer = "The ferry needs forty minutes."
    paragraph = f"The ferry is long and blue. {'Gulls follow it out of the harbour. ' * 8}{answer}"
    assert answer in get_quote_texts("How long does the ferry take?", {"Boats": paragraph}, 20)[0]


def test_release_notes_rank_first_only_for_questions_about_changes():
    change, rule = "The harbour fee covers mooring and water.", "A harbour fee covers mooring for one boat."
    release_notes = [SourceText("notes", "Release notes", f"{FILLER_TEXT}## South\n\n{change}")]
    assert (
        get_quote_texts("Does the harbour fee cover mooring?", {"North": rule}, other_texts=release_notes)[0]
        == rule
    )
    assert (
        get_quote_texts(
            "Since which release does the harbour fee cover mooring?",
            {"North": rule},
            other_texts=release_notes,
        )[0]
        == change
    )


def test_top_passage_is_expanded_with_paragraph_it_introduces():
    section = (
        "Renting a kayak is the best way to see the caves on the western shore, and many visitors who rent a"
        " kayak on their first day come back for it on their second.\n\n"
        "Ask at the green shed behind the chapel before noon, and leave a passport with the warden there."
    )
    sections = {"Renting a kayak": section, "Inns": "The inn serves soup."}
    assert get_quote_texts("Where do I rent a kayak?", sections) == [section]


def test_long_table_is_trimmed_to_matching_row():
    rows = [f"| Boat: {boat} | Berth: {n} |" for n, boat in enumerate(["Tern", "Skua", "Puffin", "Eider"])]
    table = "These vessels lie in the harbour:\n\n" + "\n".join(rows)
    assert get_quote_texts("Which berth has the Puffin?", {"Harbour": table}) == [rows[2]]


def test_image_caption_does_not_start_a_section():
    index = FtsIndex()
    text = "## Tides\n\nThe bay drains twice a day.\n\n### Figure 2. A gull\n\nThe causeway floods at noon."
    index.add_sources([SourceText("guide", "Island guide", text)])
    assert rank_passages("Does the causeway flood?", [index], 5).hits[0].passage.section == "Tides"


def test_section_is_found_by_parent_heading():
    sections = {
        "Annual leave": "Leave brings full pay, and pay for leave comes in spring.",
        "Parental leave": "### Pay\n\nThe first sixteen weeks are at full salary.",
    }
    assert "sixteen weeks" in get_quote_texts("What is the pay for parental leave?", sections)[0]


def test_clause_titles_split_contract_into_passages():
    clauses = "1. Fees\n\n1.1 The tenant pays for water.\n\n2. Governing Law\n\n2.1 Island law applies."
    quote_texts = get_quote_texts(
        "Which law applies?", {"Lease": f"The parties agree as follows.\n\n{clauses}"}
    )
    assert quote_texts[0].startswith("2. Governing Law")


def test_exact_word_match_ranks_above_stem_match():
    distractor = "Generations of swallows nest in that loft, as all birds of our moor will in spring."
    answer = "One generator hums in a shed by our quay all night."
    assert get_quote_texts("Where is the generator?", {"North": distractor, "South": answer})[0] == answer


def test_tagline_is_followed_by_description():
    tagline, description = "tidelog - record the tides", "It reads the gauge hourly and stores each level."
    page = SourceText("page", "tidelog", f"## Name\n\n{tagline}\n\n## Details\n\n{description}")
    assert get_quote_texts("What does tidelog do?", {}, other_texts=[page]) == [tagline, description]


def test_bigram_across_word_boundary_has_low_weight():
    assert select_word_bigrams([90, 1, 40, 0, 12]) == {0, 2, 4}
    sections = {f"第{n}节": f"系统的第{n}部分会在早上启动，然后开始工作。" for n in range(6)}
    sections |= {
        "甲": "总统启程前往南方，途中经过几个阶段，随行的有邮政系统的人。",
        "乙": "启动这个系统要经过三个阶段，它们都很短。",
    }
    assert get_quote_texts("系统启动阶段", sections)[0] == sections["乙"]


def test_tied_passages_split_word_budget():
    sections = {
        name: f"The {name} mill grinds barley. " + f"{name} {story} " * 12
        for name, story in (
            ("Ansel", "has a red door."),
            ("Keel", "lost its old roof."),
            ("Varn", "is by a pond."),
        )
    }
    lengths = [len(quote.split()) for quote in get_quote_texts("Which mill grinds barley?", sections, 160)]
    assert len(lengths) == 3
    assert min(lengths) > 35


def build_manual_page(name, tagline, **options):
    entries = "".join(f"### {option}\n\n{text}\n\n" for option, text in options.items())
    description = f"{name} runs on the harbour computer. It needs no network."
    return SourceText(
        name, f"{name}(1)", f"## Name\n\n{name} - {tagline}\n\n## Details\n\n{description}\n\n{entries}"
    )


def test_an_option_is_looked_up_in_the_manual_that_the_question_names():
    expected, distractor = "Keep so many days.", "Like the --days option of tide log, but for gales."
    manuals = [
        build_manual_page("tide-log", "record the tides", **{"--days <n>": expected}),
        build_manual_page("wind-log", "record the wind", **{"--days <n>": distractor}),
    ]
    assert (
        get_quote_texts("What does the --days option of tide log do?", {}, other_texts=manuals)[0] == expected
    )


@pytest.mark.parametrize(("option", "answer"), [("-o", "Write to a file."), ("-O", "Leave out the gales.")])
def test_option_matching_is_case_sensitive(option, answer):
    page = build_manual_page(
        "tide-log", "record the tides", **{"-o": "Write to a file.", "-O": "Leave out the gales."}
    )
    assert get_quote_texts(f"What does the {option} flag do?", {}, other_texts=[page])[0] == answer


def test_manual_page_ranks_above_its_listing_entry():
    page = build_manual_page("berth-clean", "Remove old moorings from the harbour map")
    listing = SourceText(
        "list", "Commands", "### berth-clean(1)\n\nRemove old moorings from the harbour map."
    )
    quote_texts = get_quote_texts(
        "How do I remove old moorings from the harbour map?", {}, other_texts=[page, listing]
    )
    assert quote_texts[0] == "berth-clean - Remove old moorings from the harbour map"


def test_consecutive_examples_are_quoted_separately():
    examples = [
        f"To {task} before the next tide:\n\n```\n{command}\n```"
        for task, command in (("paint the hull", "dock --paint"), ("raise the anchor", "winch --up"))
    ]
    assert get_quote_texts("How do I raise the anchor?", {"Examples": "\n\n".join(examples)}) == [examples[1]]


def test_navigation_bar_and_image_caption_are_not_quoted():
    answer = "A slipway is a ramp on which boats are hauled out of the water."
    sections = {
        "Slipway": f"Languages: de | en | fr | ja\n\n{answer}",
        "Views": "Figure 4. A slipway at dawn",
    }
    assert get_quote_texts("What is a slipway?", sections) == [answer]


def test_key_value_table_is_quoted_whole():
    table = "| Purpose: | Seconds that the gate stays open |\n| Syntax: | GateWait seconds |"
    assert get_quote_texts("What does GateWait do?", {"GateWait": table}) == [table]


def test_passage_matching_both_compared_terms_is_assigned_to_main_question():
    index = FtsIndex()
    index.add_sources(
        [SourceText("guide", "Guide", f"{FILLER_TEXT}## Boats\n\nA skiff has oars. A yawl has two masts.")]
    )
    question = "What is the difference between a skiff and a yawl?"
    rankings = {query: rank_passages(query, [index], 20) for query in [question, *split_query(question)]}
    assert [quote.question for quote in select_quotes(rankings, 1200, 20)] == [question]


def rank_guide_passages(question, text):
    index = FtsIndex()
    index.add_sources([SourceText("guide", "Island guide", FILLER_TEXT + text)])
    return rank_passages(question, [index], 5)


def test_on_topic_section_is_relevant_despite_missing_query_term():
    section = "## The windlass\n\nA windlass hauls chain. With a windlass, one hand can raise an anchor."
    ranking = rank_guide_passages("Why would I use a windlass on a yacht?", section)
    assert (ranking.is_relevant, ranking.missing_words) == (True, ["yacht"])


def test_query_entity_is_unmatched_when_top_hit_is_about_another_entity():
    text = "## Clerk\n\nThe Harbour Clerk’s term of office is a year.\n\n## Master\n\nThe Master is elected."
    assert rank_guide_passages(
        "How long is the term of office of the Harbour Master?", text
    ).unmatched_words == ["Master"]


def test_chinese_count_question_finds_number_with_no_missing_terms():
    ranking = rank_guide_passages(
        "渡轮至少需要几名船员？", "## 甲\n\n几名游客看着渡轮。\n\n## 乙\n\n渡轮配有 4 位船员。"
    )
    assert (ranking.hits[0].passage.section, ranking.missing_words) == ("乙", [])


def test_follow_up_with_only_stopwords_inherits_previous_subject():
    assert rewrite_follow_up("How do I do it?", "What is peat cutting?") == "How do I do it? (peat cutting)"


def test_defined_term_is_found_by_parent_heading():
    sections = {
        "Annual leave": "Pay\n    The whole month is at full salary.",
        "Parental leave": "Pay\n    The first sixteen weeks are at half salary.",
    }
    assert "sixteen weeks" in get_quote_texts("What is the pay for parental leave?", sections)[0]


def test_sidebar_title_is_not_quoted_with_preceding_passage():
    title, sidebar = (
        "LOCAL CUSTOM Why is the bell rung twice?",
        "Sailors once missed the first stroke in fog.",
    )
    answer = "The ferry leaves when the bell on the quay has been rung."
    assert (
        get_quote_texts("When does the ferry leave?", {"Boats": f"{answer}\n\n{title}\n\n{sidebar}"})[
            0
        ].count(title)
        == 0
    )
