"""Selects and trims ranked passages to fit a report's word limit or a prompt's token budget."""
