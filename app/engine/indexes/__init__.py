"""Lifecycle of the search indexes of collections and fetched pages."""
