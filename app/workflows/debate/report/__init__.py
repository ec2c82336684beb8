"""Builds the memo or dossier, and the result of a debate."""
