"""Clients of external services (search, page fetching, LLMs, webhooks) and document parsers."""
