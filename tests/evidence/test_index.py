"""Tests of the FTS5 index: persistence, deletion, sharding, corruption and concurrent access."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.evidence.indexing.fts_index import FtsIndex
from app.evidence.indexing.fts_writer import SourceText
from app.evidence.retrieval.pipeline import rank_passages

FILLER_TEXTS = [
    SourceText(f"f{number}", "Log", f"Valve {number} was checked and found tight.") for number in range(300)
]


@pytest.fixture(autouse=True, params=["one shard", "many shards"])
def shard_layout(request, monkeypatch):
    """Run each test with one shard and with many."""
    if request.param == "many shards":
        monkeypatch.setattr("app.evidence.indexing.fts_writer.MAX_SHARD_LENGTH", 1000)


@pytest.fixture
def index_path(tmp_path):
    return tmp_path / "collection.db"


@pytest.fixture
def index(index_path):
    with closing(FtsIndex(index_path)) as fts_index:
        yield fts_index


def search_source_ids(index, question):
    return [hit.passage.source_id for hit in rank_passages(question, [index], 5).hits]


def test_add_replaces_text_with_same_id_and_persists(index, index_path):
    index.add_sources([SourceText("a", "Notes", "The pump is red.")])
    index.add_sources([SourceText("a", "Notes", "The turbine is blue."), SourceText("empty", "Nothing", "")])
    with closing(FtsIndex(index_path)) as reopened_index:
        assert reopened_index.get_source_ids() == {"a", "empty"}
        assert (search_source_ids(reopened_index, "pump"), search_source_ids(reopened_index, "turbine")) == (
            [],
            ["a"],
        )


def test_failed_add_is_rolled_back(index):
    index.add_sources([SourceText("a", "Notes", "The pump is red.")])
    with pytest.raises(UnicodeEncodeError):
        index.add_sources(
            [
                SourceText("a", "Notes", "The turbine is blue."),
                SourceText("b", "Notes", "Half a pair: \ud800."),
            ]
        )
    assert index.get_source_ids() == {"a"}
    assert search_source_ids(index, "pump") == ["a"]


@pytest.mark.parametrize("other_texts", [[], FILLER_TEXTS])
@pytest.mark.parametrize("should_replace", [False, True])
def test_removed_terms_are_deleted_from_index_file(index, index_path, other_texts, should_replace):
    index.add_sources(
        [*other_texts, SourceText("a", "Qzxtitl", "# Xqzsect\n\n" + "Zzyzxq is the secret word.\n\n" * 200)]
    )
    assert b"zyzxq" in index_path.read_bytes()
    if should_replace:
        index.add_sources([SourceText("a", "Notes", "Nothing here.")])
    else:
        index.remove_sources(["a", "never added"])
    assert list(index_path.parent.iterdir()) == [index_path]
    assert not any(word in index_path.read_bytes() for word in (b"zyzxq", b"zxtitl", b"qzsect"))
    assert search_source_ids(index, "valve 17")[:1] == (["f17"] if other_texts else [])


def test_removed_term_does_not_remain_as_fts_page_key(index, index_path):
    codes = " ".join(f"qzx{number:05}" for number in range(5000))
    index.add_sources([*FILLER_TEXTS, SourceText("a", "Codes", f"The codes are {codes}.")])
    index.remove_sources(["a"])
    assert b"qzx" not in index_path.read_bytes()


def test_ranking_is_independent_of_shard_assignment(index, monkeypatch):
    index.add_sources(FILLER_TEXTS[100:])
    index.remove_sources(text.source_id for text in FILLER_TEXTS[100::3])
    for text in reversed(FILLER_TEXTS[:150]):
        index.add_sources([text])
    monkeypatch.undo()
    with closing(FtsIndex()) as single_shard_index:
        single_shard_index.add_sources(
            text for text in FILLER_TEXTS if text.source_id in index.get_source_ids()
        )
        assert index.get_size() == single_shard_index.get_size()
        assert index.get_postings("was check") == single_shard_index.get_postings("was check") != []
        for question in "Which valve was found tight?", "Was Valve 17 checked?", "What is the Log?":
            assert rank_passages(question, [index], 20) == rank_passages(question, [single_shard_index], 20)


def read_fts_pages(index_path):
    """Return the rows of each FTS5 data table in the file, by table name."""
    with closing(sqlite3.connect(index_path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE name LIKE 'search%data'").fetchall()
        return {name: database.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables}


@pytest.mark.parametrize("shard_layout", ["many shards"], indirect=True)
def test_remove_rewrites_one_shard_and_its_capacity_is_reused(index, index_path):
    index.add_sources(FILLER_TEXTS)
    before = read_fts_pages(index_path)
    index.remove_sources(["f17"])
    assert sum(pages != before[name] for name, pages in read_fts_pages(index_path).items()) == 1 < len(before)
    index.add_sources(FILLER_TEXTS)
    assert read_fts_pages(index_path).keys() == before.keys()


def test_open_reader_sees_new_shards(index, index_path):
    index.add_sources(FILLER_TEXTS[:1])
    with closing(FtsIndex(index_path)) as reader:
        assert search_source_ids(reader, "valve") == ["f0"]
        index.add_sources(FILLER_TEXTS)
        index.remove_sources(["f0"])
        assert (
            len(reader.get_term_frequencies("valv"))
            == len(reader.get_postings("found tight"))
            == len(FILLER_TEXTS) - 1
        )


def set_unknown_version(index_path):
    with closing(sqlite3.connect(index_path)) as database:
        database.execute("PRAGMA user_version = 9999")


@pytest.mark.parametrize(
    "corrupt_file",
    [
        set_unknown_version,
        lambda index_path: index_path.write_bytes(b"not a database" * 100),
        lambda index_path: index_path.write_bytes(index_path.read_bytes()[:10_000]),
    ],
)
def test_corrupt_or_incompatible_file_is_reset(index_path, corrupt_file):
    with closing(FtsIndex(index_path)) as index:
        index.add_sources(FILLER_TEXTS)
    corrupt_file(index_path)
    with closing(FtsIndex(index_path)) as index:
        assert index.get_source_ids() == set()
        index.add_sources(FILLER_TEXTS[:1])
        assert search_source_ids(index, "valve") == ["f0"]


def test_corruption_found_by_query_raises_instead_of_returning_no_hits(index_path):
    with closing(FtsIndex(index_path)) as index:
        index.add_sources(FILLER_TEXTS)
    content = index_path.read_bytes()
    index_path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))
    with closing(FtsIndex(index_path)) as index:
        with pytest.raises(sqlite3.DatabaseError):
            search_source_ids(index, "valve")
        assert index.get_source_ids() == set()


def test_threads_and_another_process_share_one_file(index, index_path):
    program = (
        "import sys, pathlib\n"
        "from app.evidence.indexing.fts_index import FtsIndex\n"
        "from app.evidence.indexing.fts_writer import SourceText\n"
        "index = FtsIndex(pathlib.Path(sys.argv[1]))\n"
        "for n in range(10):\n"
        "    index.add_sources([SourceText(f'other{n}', 'Notes', 'The turbine is blue.')])"
    )

    def add_and_search_text(text):
        index.add_sources([text])
        return search_source_ids(index, text.text)[0]

    with (
        subprocess.Popen([sys.executable, "-c", program, index_path]) as process,
        ThreadPoolExecutor(4) as executor,
    ):
        assert list(executor.map(add_and_search_text, FILLER_TEXTS[:20])) == [
            text.source_id for text in FILLER_TEXTS[:20]
        ]
    assert process.returncode == 0
    assert len(index.get_source_ids()) == 30
