"""Recorded steps, the run journal, retries and the audit log."""
