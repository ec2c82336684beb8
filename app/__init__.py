"""Citewell: a self-hosted service for cited research reports and startup memos."""

__version__ = "0.1.0"
