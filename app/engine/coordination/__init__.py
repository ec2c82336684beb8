"""Coordination between tasks and processes: locks, leases and the data directory."""
