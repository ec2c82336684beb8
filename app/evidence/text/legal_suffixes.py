"""Suffixes that state a company's legal form and do not identify it."""

import re

_COMMON_SUFFIXES = ("inc", "ltd", "llc", "gmbh", "corp", "limited", "plc", "b.v")

# Normalized words that are ignored when named entities are compared, with the suffixes of personal names.
LEGAL_SUFFIXES = frozenset(
    suffix.replace(".", "") for suffix in (*_COMMON_SUFFIXES, "co", "ag", "sa", "corporation", "jr", "sr")
)
# The suffix that is removed from a requested company name. Its periods are optional.
TRAILING_LEGAL_SUFFIX_PATTERN = re.compile(
    r",? +(?:{})\.?$".format("|".join((*_COMMON_SUFFIXES, "s.a.s", "pty")).replace(".", r"\.?")),
    re.IGNORECASE,
)
