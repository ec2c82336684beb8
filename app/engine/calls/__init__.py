"""LLM, web and retrieval steps, with their budget and caches."""
