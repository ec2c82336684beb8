"""Identifies a company and collects evidence about it."""
