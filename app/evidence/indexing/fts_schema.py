"""The tables of the full-text index, and the layout of a passage's key."""

# Increment on any change to the tables, the splitter or the tokenizer.
FORMAT_VERSION = 20
# A passage's key is its source's slot followed by its position in the source. The slot is a hash of the
# source ID, so ties broken by key do not depend on the order in which sources were added.
POSITION_BITS = 22
SLOT_BITS = 63 - POSITION_BITS
# `head` and `body` have the default stems, which names, phrases and duplicates are compared by. If the
# source's `language` has another stemmer, `stems` has the same tokens in that language; else it is empty.
SCHEMA = (
    "CREATE TABLE volumes (volume INTEGER PRIMARY KEY, passages INTEGER NOT NULL, length INTEGER NOT NULL)",
    "CREATE TABLE sources (slot INTEGER PRIMARY KEY, source_id TEXT NOT NULL UNIQUE, title TEXT NOT NULL,"
    " subjects TEXT NOT NULL, volume INTEGER NOT NULL, passages INTEGER NOT NULL, length INTEGER NOT NULL,"
    " language TEXT)",
    "CREATE INDEX sources_by_language ON sources (language) WHERE language IS NOT NULL",
    "CREATE TABLE subjects (name TEXT, slot INTEGER, PRIMARY KEY (name, slot)) WITHOUT ROWID",
    "CREATE TABLE passages (key INTEGER PRIMARY KEY, start INTEGER NOT NULL, text TEXT NOT NULL,"
    " section TEXT, page INTEGER, opens_section INTEGER NOT NULL, gap TEXT,"
    " head TEXT NOT NULL, body TEXT NOT NULL, stems TEXT NOT NULL)",
)
SHARD_SCHEMA = (
    "INSERT INTO volumes VALUES ({0}, 0, 0)",
    "CREATE VIRTUAL TABLE search{0} USING fts5(head, body, stems, content='', columnsize=0,"
    " tokenize=\"ascii tokenchars '_-'\")",
    "CREATE VIRTUAL TABLE occurrences{0} USING fts5vocab(search{0}, instance)",
)
