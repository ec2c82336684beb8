"""Persistence: tables, queries and the SQLite and PostgreSQL backends."""
