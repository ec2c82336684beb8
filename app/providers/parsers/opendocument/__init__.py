"""Parsers for OpenDocument text, presentation and spreadsheet files."""
