"""Asynchronous access to the embedding model and the reranker. Importing them loads no model or library."""
