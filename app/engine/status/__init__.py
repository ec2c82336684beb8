"""Run status: throttled persistence, the in-memory registry and webhook sending."""
