"""Parser for HTML pages."""
