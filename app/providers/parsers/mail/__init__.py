"""Parsers for email messages: EML and Outlook MSG files."""
