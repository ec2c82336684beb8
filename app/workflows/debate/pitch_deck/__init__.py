"""Extracts the claims of a pitch deck and checks them against other sources."""
