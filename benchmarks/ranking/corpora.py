"""The documents of each collection that ranking is trained and measured on."""

import json
import re
from functools import cache
from pathlib import Path

from app.evidence.indexing.fts_writer import SourceText
from app.providers.parsers import read_file

DATA_DIRECTORY = Path(__file__).with_name("data")
SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"
SHARE_DIRECTORY = Path("/usr/share")

_PYTHON_MODULES = """
    argparse asyncio-task atexit collections concurrent.futures copy csv dataclasses datetime difflib enum
    exceptions functions functools getpass glob hashlib heapq http.server itertools json logging
    logging.handlers multiprocessing os os.path pathlib pdb pickle pprint profile random re secrets shutil
    sqlite3 statistics stdtypes string subprocess sys tempfile textwrap threading time timeit unittest uuid
    venv warnings zipfile __main__
"""
_POSTGRESQL_PREFIXES = """
    app-p arrays auth backup client-auth config continuous datatype ddl disk dml explicit functions glossary
    high-avail indexes limits manage-ag monitoring mvcc populate queries rangetypes routine rules-mat runtime
    server sql ssl transaction trigger tutorial upgrading user using-explain wal warm
"""
# By collection: its directory, and a pattern for the paths of its files. Embedding the whole Python and
# PostgreSQL manuals would take three times as long as these parts.
MANUALS = {
    "git": ("doc/git-doc", r".*\.html"),
    "python": (
        "doc/python3.11/html",
        rf"(glossary|(tutorial|faq|reference|using)/.*|library/({'|'.join(_PYTHON_MODULES.split())}))\.html",
    ),
    "postgresql": (
        "doc/postgresql-doc-15/html",
        rf"(?!sql-keywords)({'|'.join(_POSTGRESQL_PREFIXES.split())}).*\.html",
    ),
    "debian": ("debian-reference", r".*\.en\.html"),
    "chinese": ("debian-reference", r".*\.zh-cn\.html"),
}
# With their changelogs and duplicates. These only train the lexical stage.
COMPLETE_MANUALS = {
    "git-complete": ("doc/git-doc", r".*\.(html|txt)"),
    "python-complete": ("doc/python3.11/html", r".*\.(html|txt)"),
    "postgresql-complete": ("doc/postgresql-doc-15/html", r".*\.html"),
    "debian-pdf": ("debian-reference", r".*\.en\.pdf"),
    "chinese-pdf": ("debian-reference", r".*\.zh-cn\.pdf"),
}
XQUAD_LANGUAGES = ("en", "de", "ru", "ar", "zh", "th")


def load_sources(collection):
    """Return the sources of `collection`. The suffix "-truncated" omits each article's last paragraph."""
    if manual := (MANUALS | COMPLETE_MANUALS).get(collection):
        directory_name, path_pattern = manual
        return _read_files(SHARE_DIRECTORY / directory_name, path_pattern)
    if collection.startswith("office"):
        return _read_files(DATA_DIRECTORY / collection, r".*\.md")
    if collection.startswith(("hotpotqa", "2wiki")):
        return _load_wiki_sources(collection)
    end = -1 if collection.endswith("-truncated") else None
    # The titles are numbered file names, which reveal nothing.
    return [
        SourceText(str(index), f"{index}.txt", "\n\n".join(item["context"] for item in paragraphs[:end]))
        for index, paragraphs in enumerate(load_articles(collection.removesuffix("-truncated")))
    ]


@cache
def load_articles(collection):
    """Return the paragraphs, each with its `context` and `qas`, of each article of COVID-QA or XQuAD."""
    path = "covid-qa/covid-qa.json" if collection == "covid" else f"xquad/{collection.replace('-', '.')}.json"
    return [
        article["paragraphs"] for article in json.loads((SHARED_DATA_DIRECTORY / path).read_bytes())["data"]
    ]


def _read_files(directory, path_pattern):
    sources = []
    for path in sorted(directory.rglob("*")):
        if re.fullmatch(path_pattern, source_id := path.relative_to(directory).as_posix()):
            document = read_file(path.read_bytes(), path.name)
            sources.append(
                SourceText(source_id, document.title or path.name, document.text, bool(document.pages))
            )
    return sources


def load_json_lines(dataset, file_stem):
    return list(
        map(json.loads, (SHARED_DATA_DIRECTORY / dataset / f"{file_stem}.jsonl").read_bytes().splitlines())
    )


def _load_wiki_sources(collection):
    """Return the articles of a multi-hop dataset. The suffix "-distractors" omits the supporting ones."""
    dataset, _, suffix = collection.partition("-")
    questions = load_json_lines(dataset, "questions") if suffix else []
    omitted_ids = {gold_id for item in questions for gold_id in item["gold_ids"]}
    articles = load_json_lines(dataset, "corpus")
    return [
        SourceText(item["id"], item["title"], item["text"])
        for item in articles
        if item["id"] not in omitted_ids
    ]
