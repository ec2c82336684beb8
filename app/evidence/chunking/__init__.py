"""Splits the text of a source into passages."""
