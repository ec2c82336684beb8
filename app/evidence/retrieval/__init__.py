"""Passage retrieval: query analysis, lexical and hybrid ranking, multi-hop search and answerability."""
